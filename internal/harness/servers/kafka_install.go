package servers

import (
	"context"
	_ "embed"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
)

// KafkaVersion is the release of Apache Kafka that StartKafka runs by default.
const KafkaVersion = "4.4.0"

//go:embed kafka-pom.xml
var kafkaPOM []byte

// KafkaLibDir returns the directory of Kafka's jars, fetching them with Maven
// on first use. The logger may be nil.
func KafkaLibDir(ctx context.Context, log *slog.Logger) (string, error) {
	return kafkaLibDir(ctx, KafkaVersion, log)
}

func kafkaLibDir(ctx context.Context, version string, log *slog.Logger) (string, error) {
	dir, err := cached(ctx, log, "kafka-"+version, func(dir string) error {
		if _, err := exec.LookPath("mvn"); err != nil {
			return fmt.Errorf("%w; install Maven and Java 17 or later", err)
		}
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
		pom := filepath.Join(dir, "pom.xml")
		if err := os.WriteFile(pom, kafkaPOM, 0o644); err != nil {
			return err
		}
		return run(exec.CommandContext(ctx, "mvn", "--batch-mode", "--quiet", "--file", pom,
			"-Dkafka.version="+version, "-DoutputDirectory=libs", "dependency:copy-dependencies"))
	})
	if err != nil {
		return "", err
	}
	return filepath.Join(dir, "libs"), nil
}

// Main classes of Kafka's own tools, for KafkaTool.
const (
	ConsoleProducer = "org.apache.kafka.tools.ConsoleProducer"
	ConsoleConsumer = "org.apache.kafka.tools.consumer.ConsoleConsumer"
)

// KafkaTool prepares one of Kafka's Java tools, named by its main class. It
// works against any broker, and logs only warnings, to standard error.
func KafkaTool(ctx context.Context, class string, args ...string) (*exec.Cmd, error) {
	libDir, err := KafkaLibDir(ctx, nil)
	if err != nil {
		return nil, err
	}
	return kafkaTool(ctx, libDir, class, args), nil
}

func kafkaTool(ctx context.Context, libDir, class string, args []string) *exec.Cmd {
	return java(ctx, libDir, append([]string{
		"-Xmx256m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", class,
	}, args...))
}

func java(ctx context.Context, libDir string, args []string) *exec.Cmd {
	return exec.CommandContext(ctx, "java", append([]string{
		"-cp", filepath.Join(libDir, "*"), "-XX:-UsePerfData", "-Djava.net.preferIPv4Stack=true",
	}, args...)...)
}
