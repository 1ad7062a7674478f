package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"strings"

	"github.com/oncepost/oncepost/internal/safetext"
	installstore "github.com/oncepost/oncepost/internal/store/install"
)

// Confirm holds the flags of a command that destroys or skips, which embeds it.
type Confirm struct {
	Yes    bool   `short:"y" help:"Go ahead without asking."`
	Reason string `placeholder:"TEXT" help:"Why, for the audit record."`
	Actor  string `placeholder:"NAME" help:"Who, for the audit record (default: USER@HOST)."`
}

// Ask shows what is about to happen, a sentence such as "Discard 3 records for
// good.", and fails unless it is confirmed. Call it with no transaction open.
func (c Confirm) Ask(ctx context.Context, app *App, plan string) (installstore.By, error) {
	app.Notef("%s", safetext.Escape(plan))
	if c.Yes {
		return c.By(), nil
	}
	if !IsTerminal(app.In) {
		return installstore.By{}, errors.New("nothing was changed; to go ahead, add --yes and --reason TEXT")
	}
	lines := bufio.NewScanner(app.In)
	answer, err := prompt(ctx, app, lines, "Go ahead? [y/N] ")
	if err != nil {
		return installstore.By{}, err
	}
	if !strings.EqualFold(answer, "y") && !strings.EqualFold(answer, "yes") {
		return installstore.By{}, errors.New("nothing was changed")
	}
	if c.Reason == "" {
		c.Reason, err = prompt(ctx, app, lines, "Why, for the audit record? ")
	}
	return c.By(), err
}

// By says who is acting and why, for an action that needs no confirmation.
func (c Confirm) By() installstore.By {
	by := installstore.By{Actor: c.Actor, Reason: c.Reason}
	if by.Actor == "" {
		by.Actor = "uid " + strconv.Itoa(os.Getuid()) // a container's user may have no name
		if current, err := user.Current(); err == nil {
			by.Actor = current.Username
		}
		if host, err := os.Hostname(); err == nil {
			by.Actor += "@" + host
		}
	}
	return by
}

func prompt(ctx context.Context, app *App, lines *bufio.Scanner, question string) (string, error) {
	_, _ = fmt.Fprint(app.Err, question)
	answer := make(chan string, 1)
	go func() { lines.Scan(); answer <- strings.TrimSpace(lines.Text()) }()
	select {
	case text := <-answer:
		return text, nil
	case <-ctx.Done():
		return "", ctx.Err()
	}
}
