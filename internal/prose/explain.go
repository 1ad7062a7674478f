package prose

import (
	"crypto/tls"
	"errors"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/safetext"
)

// A parser's error quotes a connection string that was given in the wrong place.
var (
	urlPassword     = regexp.MustCompile(`(://[^:/\s]*:)\S*@`)
	keywordPassword = regexp.MustCompile(`(?i)(password\s*=\s*)('[^']*'|\S+)`)
)

// Line gives an error as one safe line, with no password.
func Line(err error) string {
	text := safetext.Escape(strings.Join(strings.Fields(err.Error()), " "))
	text = urlPassword.ReplaceAllString(text, "${1}xxxxx@")
	return keywordPassword.ReplaceAllString(text, "${1}xxxxx")
}

// Explain is [Line] with a command's next step, where the error's own text has none.
func Explain(err error) string {
	text := Line(err)
	if step := nextStep(err); step != "" {
		text += "; " + step
	}
	return text
}

func nextStep(err error) string {
	switch pg.Code(err) {
	case "28P01":
		return "check the user and password in --database-url or --database-password-file"
	case "28000":
		return "check the user, sslmode and client certificate in --database-url against the server's pg_hba.conf"
	case "3D000":
		return "create the database, or correct its name in --database-url"
	case "42P05", "26000":
		return "a transaction pooler is losing prepared statements: add default_query_exec_mode=cache_describe to --database-url"
	case "42501":
		return "grant it to this role; oncepost doctor lists what is missing"
	}
	if _, connecting := errors.AsType[*pgconn.ConnectError](err); !connecting {
		return ""
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return "PostgreSQL's TLS certificate is not trusted: check sslrootcert and the host name in --database-url"
	}
	return "check that PostgreSQL is up and that --database-url names its primary"
}
