// Package docs_test keeps the manual true to the code.
package docs_test

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var root = os.DirFS("../..")

// files returns the text of each file with the suffix, by its path.
func files(t *testing.T, suffix string) map[string]string {
	texts := map[string]string{}
	require.NoError(t, fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && (name == "bin" || name == "dist" || name == ".git") {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(name, suffix) {
			return err
		}
		text, err := fs.ReadFile(root, name)
		texts[name] = string(text)
		return err
	}))
	require.NotEmpty(t, texts)
	return texts
}

func matches(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

func TestEveryTestThatTheDocsNameExists(t *testing.T) {
	defined := map[string]bool{}
	for _, code := range files(t, "_test.go") {
		for _, name := range matches(`(?m)^func (Test\w+)`, code) {
			defined[name] = true
		}
	}
	named := 0
	for page, text := range files(t, ".md") {
		for _, name := range matches("`(Test[A-Z]\\w+)", text) {
			named++
			assert.True(t, defined[name], "%s names %s", page, name)
		}
	}
	require.Positive(t, named)
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	pages, punctuation := files(t, ".md"), regexp.MustCompile(`[^\w -]`)
	for page, text := range pages {
		for _, link := range matches(`\]\(([^):\s]+)\)`, regexp.MustCompile("(?s)```.*?```").ReplaceAllString(text, "")) {
			file, anchor, _ := strings.Cut(link, "#")
			target := page
			if file != "" {
				target = path.Join(path.Dir(page), file)
			}
			_, err := fs.Stat(root, target)
			require.NoError(t, err, page)
			anchors := []string{""}
			for _, heading := range matches(`(?m)^#+ (.*)`, pages[target]) {
				anchors = append(anchors, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading), ""), " ", "-"))
			}
			assert.Contains(t, anchors, anchor, "%s links to %s", page, link)
		}
	}
}

func TestTheREADMEsCodeIsCompiled(t *testing.T) {
	blocks := matches("(?s)```go\n(.*?)```", files(t, "README.md")["README.md"])
	require.Len(t, blocks, 1)
	require.Contains(t, files(t, "example_test.go")["consumer/example_test.go"], blocks[0])
}
