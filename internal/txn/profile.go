package txn

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/oncepost/oncepost/internal/sqlscan"
)

const (
	// After this long a handler is given shared transactions again, since what
	// it did may have been rare, or the schema may have changed.
	unsharedFor = time.Minute
	// Bounds on what is remembered of a handler that writes values into its SQL.
	maxStatementBytes  = 1 << 20
	maxNames           = 50_000
	maxSessionSettings = 100
)

// Profile is what transactions have learnt of one handler. The zero value
// works, and is safe for concurrent use.
type Profile struct{ latest atomic.Pointer[knowledge] }

// Unshareable says why each message needs a transaction of its own, or is empty.
func (p *Profile) Unshareable() string { return p.knowledge().findings.Load().unshareable }

// knowledge returns what is known now. A transaction keeps it to its end, so forgetting never hides a finding from one.
func (p *Profile) knowledge() *knowledge {
	k := p.latest.Load()
	if k != nil && !k.expired() {
		return k
	}
	fresh := &knowledge{statements: map[string]*statement{}, calls: map[string]bool{}, definitions: map[int64]bool{}}
	fresh.findings.Store(&findings{})
	p.latest.CompareAndSwap(k, fresh)
	return p.latest.Load()
}

type knowledge struct {
	findings atomic.Pointer[findings]
	full     atomic.Bool
	// setsRoleUnseen says that one of oncepost's statements was refused after the handler ran.
	setsRoleUnseen atomic.Bool

	mu             sync.RWMutex
	statements     map[string]*statement
	statementBytes int
	// calls are the names that the handler, or code that it reaches, may call.
	calls map[string]bool
	// sessionSettings are those that the handler's own SQL has set for the session.
	sessionSettings []string
	// definitions are the catalogue's rows that have been scanned.
	definitions map[int64]bool
}

// findings are what a handler does that its statements' text does not show, and
// whether it can share a transaction. They are replaced, never changed.
type findings struct {
	settings    []sqlscan.Setting
	usesOutbox  bool
	usesTenant  bool
	unshareable string
	since       time.Time
}

type statement struct {
	sqlscan.Effects
	// prepared is the SQL, if the statement is known by the name that tx.Prepare gave it.
	prepared string
	// inspected says that the catalogue has been read since the statement first ran.
	inspected atomic.Bool
}

func (k *knowledge) expired() bool {
	f := k.findings.Load()
	return k.full.Load() || f.unshareable != "" && time.Since(f.since) > unsharedFor
}

func (k *knowledge) statement(text string) *statement {
	k.mu.RLock()
	defer k.mu.RUnlock()
	return k.statements[text]
}

func (k *knowledge) addStatement(text string, s *statement) *statement {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.addCalls(s.Calls)
	if k.statementBytes += len(text) + len(s.prepared); k.statementBytes > maxStatementBytes {
		k.statements, k.statementBytes = map[string]*statement{}, 0
	} else {
		k.statements[text] = s
	}
	return s
}

func (k *knowledge) addCalls(names []string) {
	for _, name := range names {
		k.calls[name] = true
	}
	k.full.Store(len(k.calls)+len(k.definitions) > maxNames)
}

func (k *knowledge) addSessionSetting(name string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !slices.Contains(k.sessionSettings, name) && len(k.sessionSettings) < maxSessionSettings {
		k.sessionSettings = append(k.sessionSettings, name)
	}
}

func (k *knowledge) knownSessionSettings() []string {
	k.mu.RLock()
	defer k.mu.RUnlock()
	return slices.Clone(k.sessionSettings)
}

// scanned returns the arguments of the next look at the catalogue.
func (k *knowledge) scanned() (calls []string, definitions []int64) {
	k.mu.RLock()
	defer k.mu.RUnlock()
	return slices.AppendSeq([]string{}, maps.Keys(k.calls)), slices.AppendSeq([]int64{}, maps.Keys(k.definitions))
}

// addDefinition records the effects of a function, a view or the like.
func (k *knowledge) addDefinition(d definition, effects sqlscan.Effects) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.definitions[d.version] = true
	k.addCalls(effects.Calls)

	old := k.findings.Load()
	f := *old
	f.settings, f.usesOutbox, f.usesTenant = slices.Clone(f.settings), f.usesOutbox || effects.UsesOutbox, f.usesTenant || effects.UsesTenant
	for _, s := range effects.Settings {
		effects.Unshareable = cmp.Or(effects.Unshareable, unrestorable(s.Name))
		if s.Parameter = 0; !slices.Contains(f.settings, s) {
			f.settings = append(f.settings, s)
		}
	}
	if f.unshareable == "" && effects.Unshareable != "" {
		f.unshareable, f.since = d.name+" "+effects.Unshareable, time.Now()
	}
	if len(f.settings) != len(old.settings) || f.usesOutbox != old.usesOutbox || f.usesTenant != old.usesTenant || f.unshareable != old.unshareable {
		k.findings.Store(&f)
	}
}

func (k *knowledge) stopSharing(reason string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if f := *k.findings.Load(); f.unshareable == "" {
		f.unshareable, f.since = reason, time.Now()
		k.findings.Store(&f)
	}
}
