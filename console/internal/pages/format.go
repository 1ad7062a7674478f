package pages

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"html/template"
	"reflect"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/oncepost/oncepost/internal/admin"
)

// formatFuncs are the template functions that are the same for every request.
var formatFuncs = template.FuncMap{
	"number":     number,
	"plural":     plural,
	"size":       func(bytes any) string { return humanize.IBytes(uint64(integer(bytes))) },
	"seconds":    func(seconds float64) string { return duration(time.Duration(seconds * float64(time.Second))) },
	"relative":   relative,
	"sentence":   sentence,
	"words":      func(name any) string { return strings.ReplaceAll(textOf(name), "_", " ") },
	"tone":       tone,
	"short":      shorten,
	"typed":      typed,
	"stored":     storedOf,
	"rowID":      rowID,
	"capital":    capital,
	"reasons":    func() []admin.Reason { return admin.Reasons },
	"repairName": repairName,
	"steps":      stepsOf,
}

// integer takes any signed integer, or a pointer to one that is not nil.
func integer(n any) int64 { return reflect.Indirect(reflect.ValueOf(n)).Int() }

func number(n any) string { return humanize.Comma(integer(n)) }

func plural(n any, noun string) string {
	if integer(n) != 1 {
		noun += "s"
	}
	return number(n) + " " + noun
}

// duration has one unit, which is all that a glance takes in.
func duration(d time.Duration) string {
	switch {
	case d < time.Second:
		return fmt.Sprintf("%d ms", max(d, 0).Milliseconds())
	case d < 90*time.Second:
		return fmt.Sprintf("%.0f s", d.Seconds())
	case d < 90*time.Minute:
		return fmt.Sprintf("%.0f min", d.Minutes())
	case d < 48*time.Hour:
		return fmt.Sprintf("%.0f h", d.Hours())
	}
	return fmt.Sprintf("%.0f days", d.Hours()/24)
}

func relative(t time.Time) string {
	switch since := time.Since(t); {
	case since.Abs() < time.Second:
		return "now"
	case since < 0:
		return "in " + duration(-since)
	default:
		return duration(since) + " ago"
	}
}

// sentence turns an error's text, or a phrase of the command's, into one.
func sentence(text string) string {
	if text != "" && !strings.ContainsAny(text[len(text)-1:], ".?!") {
		text += "."
	}
	return capital(text)
}

// capital leaves alone a first word that is a name, such as "orders/0" or "with_reason:".
func capital(text string) string {
	word, _, _ := strings.Cut(text, " ")
	if word == "" || strings.Trim(word, "abcdefghijklmnopqrstuvwxyz,.") != "" || word == "oncepost" {
		return text
	}
	return strings.ToUpper(text[:1]) + text[1:]
}

// tone is the colour of an outcome, a reason or a state: good has ended well,
// warn waits or was turned down, and bad needs a person.
func tone(state any) string {
	switch textOf(state) {
	case "applied", "delivered", "succeeded", "resolved", "ok":
		return "good"
	case "refused", "declined", "held", "postponed", "ambiguous", "not_sent", "not_found", "warn":
		return "warn"
	case "quarantined", "failed", "undecodable", "no_identity", "conflict", "unknown", "follow_up_failed", "work_failed", "interrupted", "fail":
		return "bad"
	}
	return "plain"
}

// rowID names an element after what it shows, so that a refresh can tell it from its neighbours.
func rowID(parts ...any) string {
	hash := sha256.New()
	for _, part := range parts {
		fmt.Fprintf(hash, "%q", textOf(part))
	}
	return "row-" + hex.EncodeToString(hash.Sum(nil)[:8])
}
