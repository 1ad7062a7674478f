// Package deploy tests the files in deploy/. The tests need the build tag
// "deploy" and the tools that `make test-deploy` fetches.
package deploy
