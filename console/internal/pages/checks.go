package pages

import (
	"github.com/oncepost/oncepost/console/internal/view"
	"github.com/oncepost/oncepost/internal/admin/doctor"
)

func auditPage(r *request) (page, error) {
	return load(r, page{Template: "audit", Section: "/audit", Title: "Audit"}, r.view.Audit)
}

type checks struct {
	Failed, Warned, Passed []doctor.Finding
	Next                   *string
}

func doctorPage(r *request) (page, error) {
	p := page{Template: "doctor", Section: "/doctor", Title: "Doctor"}
	query := view.DoctorQuery{Paging: view.Paging{Limit: view.MaxLimit}}
	if err := r.decode(&query); err != nil {
		return p, err
	}
	report, err := r.view.Doctor(r.Context(), query)
	c := checks{Next: report.Next}
	for _, f := range report.Items {
		switch f.Level {
		case doctor.Fail:
			c.Failed = append(c.Failed, f)
		case doctor.Warn:
			c.Warned = append(c.Warned, f)
		default:
			c.Passed = append(c.Passed, f)
		}
	}
	p.Data = c
	return p, err
}
