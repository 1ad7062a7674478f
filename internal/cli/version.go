package cli

import (
	"runtime"
	"runtime/debug"

	"github.com/oncepost/oncepost/internal/pg"
)

// version is set for a release, with -ldflags "-X <this package>.version=v1.2.3".
var version string

// Version is the release, or what the Go toolchain recorded of the source.
func Version() string {
	if version != "" {
		return version
	}
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		return build.Main.Version
	}
	return "(devel)"
}

type versionCommand struct{ Report }

func (c *versionCommand) Run(app *App) error {
	if c.JSON {
		return app.PrintJSON(struct {
			Program string `json:"program"`
			Version string `json:"version"`
			Schema  int    `json:"schema_version"`
			Go      string `json:"go"`
		}{app.Name, Version(), pg.SchemaVersion, runtime.Version()})
	}
	app.Printf("%s %s (schema version %d, %s %s/%s)\n", app.Name, Version(), pg.SchemaVersion, runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return nil
}
