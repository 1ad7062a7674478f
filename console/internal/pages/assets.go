package pages

import (
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"io/fs"
	"net/http"
)

//go:embed assets templates
var files embed.FS

// assetSet has each asset's version, by its name. A page asks for that version, so browsers can keep it for good.
type assetSet map[string]string

func loadAssets() (assetSet, error) {
	entries, err := fs.ReadDir(files, "assets")
	if err != nil {
		return nil, err
	}
	assets := assetSet{}
	for _, entry := range entries {
		content, err := files.ReadFile("assets/" + entry.Name())
		if err != nil {
			return nil, err
		}
		sum := sha256.Sum256(content)
		assets[entry.Name()] = hex.EncodeToString(sum[:6])
	}
	return assets, nil
}

func (a assetSet) serve(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("name")
	version, found := a[name]
	if !found {
		http.NotFound(w, r)
		return
	}
	// During a rollout, a page of one release can ask a process of another.
	if r.URL.Query().Get("v") == version {
		w.Header().Set("Cache-Control", "public, max-age=31536000, immutable")
	}
	http.ServeFileFS(w, r, files, "assets/"+name)
}
