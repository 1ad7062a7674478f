package pages

import (
	"fmt"
	"time"

	"github.com/oncepost/oncepost/internal/admin"
)

type overview struct {
	Attention, Healing []finding
	// In and Out are the picture's arrows, on either side of the transaction.
	In, Out []stage
	Timers  admin.TimerStatus
	Topics  []consumedTopic
}

// stage is one arrow of the picture.
type stage struct {
	Name, Link, Unit string
	// End is what it leads from or to.
	End, EndIcon string
	Chart        chart
	Figures      []figure
}

type figure struct{ Label, Value, Tone string }

// count has its tone unless it is 0.
func count(label string, n int64, atLeast bool, tone string) figure {
	f := figure{Label: label, Value: number(n)}
	if atLeast {
		f.Value += "+"
	}
	if n > 0 {
		f.Tone = tone
	}
	return f
}

func overviewPage(r *request) (page, error) {
	p := page{Template: "overview", Section: "/", Title: "Overview", Refresh: liveInterval}
	status, err := r.view.Status(r.Context())
	if err != nil {
		return p, err
	}
	passed, err := r.view.Throughput(r.Context())
	if err != nil {
		return p, err
	}
	if len(status.Attention) > 0 {
		p.Title = fmt.Sprintf("(%d) Overview", len(status.Attention))
	}
	p.Data = overview{
		Attention: r.findings(status.Attention), Healing: r.findings(status.Healing), Timers: status.Timers, Topics: consumedTopics(status),
		In: []stage{
			{"Consumers", r.link("/consumers"), "messages", "Kafka", "log", chartOf(passed.Messages), consumerFigures(status)},
			{"Requests", "", "requests", "HTTP", "globe", chartOf(passed.Requests), requestFigures(passed.Requests)},
		},
		Out: []stage{
			{"Relay", r.link("/outbox"), "events", "Kafka", "log", chartOf(passed.Events), relayFigures(status)},
			{"Effects", r.link("/effects"), "effects", "Provider", "cloud", chartOf(passed.Effects), effectFigures(status)},
		},
	}
	return p, nil
}

func consumerFigures(s admin.Status) []figure {
	var quarantined, waiting recordCount
	for _, c := range s.Quarantine {
		if tone(c.Reason) == "bad" {
			quarantined.add(c)
		} else {
			waiting.add(c)
		}
	}
	return []figure{
		{Label: "Lag", Value: lagOf(s.Partitions)},
		count("Waiting", waiting.Records, waiting.AtLeast, "warn"),
		count("Quarantined", quarantined.Records, quarantined.AtLeast, "bad"),
	}
}

// requestFigures has no lag, since a request is answered as it comes.
func requestFigures(passed admin.Series) []figure {
	var total int64
	for _, n := range passed.Counts {
		total += n
	}
	span := duration(time.Duration(len(passed.Counts)) * admin.ThroughputStep)
	return []figure{count("New receipts in "+span, total, passed.AtLeast, "")}
}

func relayFigures(s admin.Status) []figure {
	backlog, lag := count("Backlog", s.Outbox.Pending, false, ""), figure{Label: "Lag", Value: "none"}
	if s.Outbox.Estimated {
		backlog.Value = "about " + backlog.Value
	}
	if s.Outbox.Pending > 0 {
		lag.Value = duration(s.BacklogAge())
	}
	heldTone := "warn"
	if s.Outbox.Refused() > 0 {
		heldTone = "bad"
	}
	return []figure{lag, backlog, count("Held", s.Outbox.Held, false, heldTone)}
}

func effectFigures(s admin.Status) []figure {
	var open, unknown int64
	var oldest time.Duration
	for _, c := range s.Effects {
		switch c.State {
		case admin.EffectUnknown:
			unknown = c.Count
		case "pending", "running", "answered":
			if open += c.Count; c.Count > 0 && c.Oldest != nil {
				oldest = max(oldest, s.At.Sub(*c.Oldest))
			}
		}
	}
	lag := figure{Label: "Lag", Value: "none"}
	if s.EffectsPaused != nil {
		lag.Value, lag.Tone = "paused", "bad"
	} else if open > 0 {
		lag.Value = duration(oldest)
	}
	return []figure{lag, count("Backlog", open, open >= admin.EffectLimit, ""), count("Unknown", unknown, unknown >= admin.EffectLimit, "bad")}
}
