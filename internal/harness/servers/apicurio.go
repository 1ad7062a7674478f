//go:build long

package servers

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
)

// Maven Central has no later release as a program that is ready to run.
const apicurioVersion = "2.3.1.Final"

// Apicurio is a schema registry that keeps its schemas in memory.
type Apicurio struct {
	// URL is that of its Confluent-compatible API.
	URL     string
	process *process
}

// StartApicurio fetches it with Maven on first use.
func StartApicurio(ctx context.Context) (*Apicurio, error) {
	const name = "apicurio-registry-app-" + apicurioVersion
	home, err := cached(ctx, nil, name, func(dir string) error {
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
		if err := run(exec.CommandContext(ctx, "mvn", "--batch-mode", "--quiet", "dependency:copy", "-DoutputDirectory="+dir,
			"-Dartifact=io.apicurio:apicurio-registry-app:"+apicurioVersion+":tar.gz:all")); err != nil {
			return err
		}
		return run(exec.CommandContext(ctx, "tar", "-C", dir, "-xzf", filepath.Join(dir, name+"-all.tar.gz")))
	})
	if err != nil {
		return nil, err
	}
	port, err := FreePort(ctx)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "oncepost-apicurio-")
	if err != nil {
		return nil, err
	}
	a := &Apicurio{URL: "http://" + address(port) + "/apis/ccompat/v6"}
	cmd := exec.CommandContext(context.WithoutCancel(ctx), "java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData",
		"-Djava.net.preferIPv4Stack=true", "-Dquarkus.http.host="+loopback, "-Dquarkus.http.port="+strconv.Itoa(port),
		"-jar", filepath.Join(home, name+"-runner.jar"))
	if a.process, err = (launch{cmd: cmd, dir: dir, log: filepath.Join(dir, "log"), kill: syscall.SIGKILL, ready: a.ready}).start(ctx); err != nil {
		_ = os.RemoveAll(dir)
		return nil, fmt.Errorf("start Apicurio: %w", err)
	}
	return a, nil
}

func (a *Apicurio) ready(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, a.URL+"/subjects", nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("it answered %s", response.Status)
	}
	return nil
}

// Close ends the server.
func (a *Apicurio) Close() error {
	defer os.RemoveAll(a.process.dir)
	return a.process.stop(syscall.SIGKILL)
}
