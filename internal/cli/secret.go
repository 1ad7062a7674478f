package cli

import (
	"fmt"
	"io"
	"os"
	"strings"
)

const maxSecretBytes = 1 << 20

// readSecret reads the file that flag names, without its trailing line end.
func readSecret(flag, path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", fmt.Errorf("%s: %w", flag, err)
	}
	defer func() { _ = file.Close() }()
	content, err := io.ReadAll(io.LimitReader(file, maxSecretBytes+1))
	secret := strings.TrimRight(strings.TrimPrefix(string(content), "\ufeff"), "\r\n")
	switch {
	case err != nil:
		return "", fmt.Errorf("%s: %w", flag, err)
	case len(content) > maxSecretBytes:
		return "", fmt.Errorf("%s: %s is over %d bytes; it should hold one secret", flag, path, maxSecretBytes)
	case secret == "":
		return "", fmt.Errorf("%s: %s is empty", flag, path)
	}
	return secret, nil
}
