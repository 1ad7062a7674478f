// Package debezium runs Debezium's PostgreSQL connector, with its outbox
// router, on a standalone Kafka Connect worker.
package debezium

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/oncepost/oncepost/internal/harness/servers"
	"github.com/oncepost/oncepost/test/bench/lab"
)

const version = "3.7.1.Final"

var (
	//go:embed pom.xml
	pom []byte
	//go:embed worker.properties
	workerProperties string
	//go:embed connector.properties
	connectorProperties string
)

// The router's usual table. It has no index, which suits a table that is only read from the log.
const schema = `
	create table outbox (id uuid not null, aggregatetype text not null, aggregateid text, type text not null, payload json);
	create publication debezium for table outbox with (publish = 'insert')`

// Connector publishes each row inserted into the table outbox of DB to the
// topic that its aggregatetype names.
type Connector struct {
	DB  *lab.Database
	lab *lab.Lab
	url string
}

// Start returns a connector that is streaming. It gets a server of its own, so
// that its slot need not read the other trials' log.
func Start(ctx context.Context, l *lab.Lab) (*Connector, error) {
	jars, err := install(ctx, l)
	if err != nil {
		return nil, err
	}
	db, err := l.Database(ctx, lab.Server{Setting: "wal_level=logical"}, nil)
	if err != nil {
		return nil, err
	}
	if _, err := db.Exec(ctx, schema); err != nil {
		return nil, err
	}
	c := &Connector{DB: db, lab: l}
	l.Cleanup(c.awaitIdleSlot) // a database whose slot is in use cannot be dropped
	address, err := lab.FreeAddress(ctx)
	if err != nil {
		return nil, err
	}
	c.url = "http://" + address + "/connectors/outbox"
	files, err := c.configure(ctx, address)
	if err != nil {
		return nil, err
	}
	// The throughput collector, since pauses do not count here.
	java := append([]string{"-Xms1g", "-Xmx1g", "-XX:+UseParallelGC", "-XX:-UsePerfData", "-Djava.net.preferIPv4Stack=true",
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", filepath.Join(jars, "*"),
		"org.apache.kafka.connect.cli.ConnectStandalone"}, files...)
	if _, err := l.Start(exec.CommandContext(ctx, "java", java...)); err != nil {
		return nil, err
	}
	return c, l.AwaitSQL(ctx, db, "Debezium to stream", `select exists (select from pg_stat_replication where state = 'streaming')`)
}

func install(ctx context.Context, l *lab.Lab) (string, error) {
	cache, err := servers.CacheDir()
	if err != nil {
		return "", err
	}
	jars := filepath.Join(cache, "debezium-"+version+"-kafka-"+servers.KafkaVersion)
	if _, err := os.Stat(jars); err == nil {
		return jars, nil
	}
	l.Logger.Info("installing Debezium, on first use only", "into", jars)
	file := filepath.Join(l.Dir, "pom.xml")
	if err := os.WriteFile(file, pom, 0o644); err != nil {
		return "", err
	}
	output, err := exec.CommandContext(ctx, "mvn", "--batch-mode", "--quiet", "--file", file, "-Dkafka.version="+servers.KafkaVersion,
		"-Ddebezium.version="+version, "-DoutputDirectory="+jars+".partial", "dependency:copy-dependencies").CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("fetch Debezium with Maven: %w\n%s", err, output)
	}
	return jars, os.Rename(jars+".partial", jars)
}

func (c *Connector) configure(ctx context.Context, address string) ([]string, error) {
	kafka, err := c.lab.Kafka(ctx)
	if err != nil {
		return nil, err
	}
	db := c.DB.Config().ConnConfig
	worker := workerProperties + fmt.Sprintf("bootstrap.servers=%s\nlisteners=http://%s\noffset.storage.file.filename=%s\n",
		strings.Join(kafka.Brokers, ","), address, filepath.Join(c.lab.Dir, "connect.offsets"))
	connector := connectorProperties + fmt.Sprintf("database.hostname=%s\ndatabase.port=%d\ndatabase.user=%s\ndatabase.password=%s\ndatabase.dbname=%s\n",
		db.Host, db.Port, db.User, db.Password, db.Database)
	files := []string{filepath.Join(c.lab.Dir, "worker.properties"), filepath.Join(c.lab.Dir, "connector.properties")}
	return files, errors.Join(os.WriteFile(files[0], []byte(worker), 0o600), os.WriteFile(files[1], []byte(connector), 0o600))
}

// Publish runs the connector until the topic has n records. Then it stops the
// connector, so that another backlog can build up. The JVM stays warm.
func (c *Connector) Publish(ctx context.Context, topic *lab.Topic, n int) error {
	if _, err := c.call(ctx, http.MethodPut, "/resume"); err != nil {
		return err
	}
	if err := c.lab.AwaitRecords(ctx, topic, n); err != nil {
		return err
	}
	if _, err := c.call(ctx, http.MethodPut, "/stop"); err != nil {
		return err
	}
	err := c.lab.Await(ctx, "Debezium to stop", 50*time.Millisecond, func() (bool, error) {
		body, err := c.call(ctx, http.MethodGet, "/status")
		if err != nil {
			return false, err
		}
		var status struct {
			Tasks []struct{} `json:"tasks"`
		}
		err = json.Unmarshal(body, &status)
		return len(status.Tasks) == 0, err
	})
	return errors.Join(err, c.awaitIdleSlot(ctx))
}

func (c *Connector) awaitIdleSlot(ctx context.Context) error {
	// In a lab of its own, which does not mind that Connect may have ended.
	_, err := lab.Within(c.lab, func(l *lab.Lab) (struct{}, error) {
		return struct{}{}, l.AwaitSQL(ctx, c.DB, "Debezium to leave its slot", `select not exists (select from pg_replication_slots where active)`)
	})
	return err
}

func (c *Connector) call(ctx context.Context, method, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.url+path, nil)
	if err != nil {
		return nil, err
	}
	response, err := (&http.Client{Timeout: time.Minute}).Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		return nil, fmt.Errorf("%s %s on Kafka Connect: %s: %s", method, path, response.Status, body)
	}
	return body, err
}
