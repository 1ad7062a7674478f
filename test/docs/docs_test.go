// Package docs_test keeps the manual true to the code.
package docs_test

import (
	"go/doc"
	"go/parser"
	"go/token"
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

func examples(t *testing.T, code string) []*doc.Example {
	file, err := parser.ParseFile(token.NewFileSet(), "", code, parser.ParseComments)
	require.NoError(t, err)
	return doc.Examples(file)
}

func TestTheREADMEsCodeIsCompiled(t *testing.T) {
	blocks := matches("(?s)```go\n(.*?)```", files(t, "README.md")["README.md"])
	require.Len(t, blocks, 1)
	code := files(t, "example_test.go")["consumer/example_test.go"]
	require.Contains(t, code, blocks[0])

	function, body := matches(`^func (\w+)`, blocks[0]), matches(`(?ms)^func Example\(\) {$(.*?)^}$`, code)
	require.Len(t, function, 1)
	require.Len(t, body, 1)
	require.Contains(t, body[0], function[0]+"(", "the package's example must run the README's function")
}

func TestTheCodeForOtherLanguagesIsThatOfTheExamples(t *testing.T) {
	page := files(t, "languages.md")["docs/languages.md"]
	for language, example := range map[string]string{"js": "orders.mjs", "python": "orders.py"} {
		blocks := matches("(?s)```"+language+"\n(.*?)```", page)
		require.Len(t, blocks, 1)
		require.Contains(t, files(t, example)["examples/languages/"+example], blocks[0])
	}
}

// go test compiles an example that has no "Output:" comment, and does not run it.
func TestEveryPublicPackageHasExamplesAndAllOfThemRun(t *testing.T) {
	hasExample := map[string]bool{}
	for name, code := range files(t, "_test.go") {
		for _, example := range examples(t, code) {
			hasExample[path.Dir(name)] = true
			assert.NotEmpty(t, example.Output, "Example%s in %s checks no output", example.Name, name)
		}
	}
	private := regexp.MustCompile(`^(cmd|examples|test)/|(^|/)internal/|_test\.go$`)
	for name := range files(t, ".go") {
		if !private.MatchString(name) || path.Dir(name) == "test/kit" {
			require.True(t, hasExample[path.Dir(name)], "package %s has no example", path.Dir(name))
		}
	}
}
