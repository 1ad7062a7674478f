package view

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/admin/doctor"
	"github.com/oncepost/oncepost/internal/moment"
	"github.com/oncepost/oncepost/internal/prose"
)

// Status is the installation at a glance.
func (v View) Status(ctx context.Context) (admin.Status, error) {
	status, err := read(ctx, v, func(ctx context.Context, _ *admin.Admin) (admin.Status, error) {
		a, down := v.source.backend.WithKafka(ctx)
		status, err := a.Status(ctx, v.source.limits)
		if down != nil {
			status.KafkaErr = down
		}
		return status, err
	})
	if err != nil {
		return admin.Status{}, err
	}
	// From the redacted status, so that no finding can quote what is hidden.
	return v.source.backend.Admin.Assess(status), nil
}

// PartitionFilter chooses consumers' partitions.
type PartitionFilter struct {
	Consumer  string  `json:"consumer"`
	Topic     string  `json:"topic"`
	Partition []int32 `json:"partition"`
}

// Admin gives the filter as the admin takes it.
func (f PartitionFilter) Admin() admin.PositionFilter {
	return admin.PositionFilter{Consumer: f.Consumer, Topic: strings.TrimSpace(f.Topic), Partitions: f.Partition}
}

// PartitionQuery asks for a page of them.
type PartitionQuery struct {
	PartitionFilter
	Paging
}

// Partitions has no lag and no workers while Kafka is down.
func (v View) Partitions(ctx context.Context, q PartitionQuery) (Page[admin.PartitionStatus], error) {
	return readPage(ctx, v, q.Paging, func(ctx context.Context, _ *admin.Admin, skip uint32, limit int) ([]admin.PartitionStatus, *uint32, error) {
		a, _ := v.source.backend.WithKafka(ctx)
		positions, err := a.Positions(ctx, q.Admin())
		partitions, next := slicePage(positions.Partitions, skip, limit)
		return partitions, next, err
	})
}

// DoctorQuery says what to check.
type DoctorQuery struct {
	Topic []string `json:"topic" doc:"Check these topics as well as those in use."`
	Paging
}

// Doctor runs the checks of oncepost doctor, with that command's defaults.
func (v View) Doctor(ctx context.Context, q DoctorQuery) (Page[doctor.Finding], error) {
	return readPage(ctx, v, q.Paging, func(ctx context.Context, _ *admin.Admin, skip uint32, limit int) ([]doctor.Finding, *uint32, error) {
		a, down := v.source.backend.WithKafka(ctx)
		report := a.Doctor(ctx, doctor.Options{Topics: q.Topic, SnapshotAge: 5 * time.Minute, EventLimit: 1_000_000})
		if down != nil {
			report = append(slices.DeleteFunc(report, func(f doctor.Finding) bool { return f.Check == "brokers" }),
				doctor.Finding{Check: "brokers", Level: doctor.Fail, Detail: prose.Explain(down), Remedy: "mend that, and look again"})
		}
		findings, next := slicePage(report, skip, limit)
		return findings, next, nil
	})
}

// AuditQuery asks for a page of the audit trail.
type AuditQuery struct {
	Search string        `json:"search" doc:"Text in the actor, action, subject or reason."`
	Since  moment.Moment `json:"since"`
	Paging
}

// Audit lists the newest entries first.
func (v View) Audit(ctx context.Context, q AuditQuery) (Page[admin.AuditEntry], error) {
	return readPage(ctx, v, q.Paging, func(ctx context.Context, a *admin.Admin, before int64, limit int) ([]admin.AuditEntry, *int64, error) {
		return a.AuditPage(ctx, admin.AuditFilter{Text: q.Search, Since: q.Since.Time(time.Now())}, before, limit)
	})
}
