package pgproxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

var errCut = errors.New("a fault cut the connection")

// session is one client's connection and the server's that goes with it.
type session struct {
	proxy          *Proxy
	upstream       string
	client, server *peer
	silent         atomic.Bool
	backendPID     atomic.Uint32

	// Owned by forwardRequests.
	transaction transaction
	sent        int64 // round trips
	lost        bool  // the server must not learn that the client has gone

	// Owned by forwardReplies.
	answered int64
	withheld []byte
	failed   bool // the round trip being answered had an error

	// pending passes a fault from the first goroutine to the second.
	pending atomic.Pointer[pendingFault]
}

// pendingFault is a fault that waits for the replies of one round trip.
type pendingFault struct {
	*Fault
	round    int64
	implicit bool
}

func newSession(p *Proxy, upstream string, client, server net.Conn) *session {
	return &session{
		proxy: p, upstream: upstream, client: newPeer(client), server: newPeer(server),
		transaction: transaction{prepared: map[string]statement{}, portals: map[string]statement{}},
		answered:    -1, // the first ReadyForQuery answers the startup message
	}
}

// run lasts until either side ends. Why it ended is for the two sides to find out.
func (s *session) run() {
	var replies sync.WaitGroup
	replies.Go(func() {
		_ = s.forwardReplies()
		if !s.silent.Load() {
			_ = s.client.out.Flush()
			s.cut()
		}
	})
	_ = s.forwardRequests()
	if !s.lost {
		s.cut()
	}
	replies.Wait()
	if waiting := s.pending.Load(); waiting != nil {
		waiting.putBack()
	}
}

func (s *session) cut() {
	_ = s.client.conn.Close()
	_ = s.server.conn.Close()
}

func (s *session) forwardRequests() error {
	startup, err := s.client.readStartup()
	if err != nil {
		return err
	}
	if err := s.server.forward(startup, s.client); err != nil {
		return err
	}
	for {
		request, err := s.client.read()
		if err != nil {
			return errors.Join(err, s.server.out.Flush())
		}
		if s.silent.Load() {
			continue
		}
		if err := s.inspectRequest(request); err != nil {
			return err
		}
		// A server that has gone may have said why: forwardReplies passes that on, and cuts.
		_ = s.server.forward(request, s.client)
		if s.lost {
			_ = s.server.out.Flush()
		}
	}
}

func (s *session) inspectRequest(request frame) error {
	step, err := s.transaction.observe(request)
	if err != nil {
		return err
	}
	if step.runs {
		for _, fault := range s.proxy.matching(step.ran.text) {
			switch {
			case fault.moment == beforeCommit, fault.moment == afterCommit:
				s.transaction.noteMatch(fault)
			case !fault.take():
			case fault.moment == midRoundTrip:
				s.lost = true
				s.silent.Store(true)
				close(fault.fired)
			default:
				s.await(fault, step)
			}
		}
	}
	if step.commits {
		if err := s.inspectCommit(step); err != nil {
			return err
		}
	}
	if step.endsRound {
		s.sent++
		s.proxy.roundTrips.Add(1)
		s.pause()
	}
	return nil
}

func (s *session) inspectCommit(commit step) error {
	s.proxy.transactions.Add(1)
	fault := s.transaction.takeAtCommit()
	switch {
	case fault == nil:
	case fault.moment == afterCommit:
		s.await(fault, commit)
	case fault.terminate:
		// Replies are held up meanwhile, so the client cannot notice before the fault has fired.
		s.await(fault, commit)
		return s.terminate(fault)
	default:
		close(fault.fired)
		return errCut
	}
	return nil
}

func (s *session) await(fault *Fault, at step) {
	if !s.pending.CompareAndSwap(nil, &pendingFault{Fault: fault, round: s.sent, implicit: at.implicit}) {
		fault.putBack()
	}
}

func (s *session) pause() {
	if delay := time.Duration(s.proxy.delay.Load()); delay > 0 {
		select {
		case <-time.After(delay):
		case <-s.proxy.ctx.Done():
		}
	}
}

// terminate returns once the backend has been told to end; it runs no further statement.
func (s *session) terminate(fault *Fault) error {
	ctx, cancel := context.WithTimeout(s.proxy.ctx, 30*time.Second)
	defer cancel()
	config, err := pgconn.ParseConfig(s.upstream)
	if err != nil {
		return err
	}
	clear(config.RuntimeParams) // pgconn takes pgx's and the pool's settings for the server's
	conn, err := pgconn.ConnectConfig(ctx, config)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	if err := conn.Exec(ctx, fmt.Sprintf("select pg_terminate_backend(%d, 20000)", s.backendPID.Load())).Close(); err != nil {
		return err
	}
	s.pending.Store(nil)
	close(fault.fired)
	return nil
}

func (s *session) forwardReplies() error {
	for {
		reply, err := s.server.read()
		if err != nil {
			return err
		}
		if s.silent.Load() {
			continue
		}
		if reply.kind() == serverKeyData {
			var key pgproto3.BackendKeyData
			if err := key.Decode(reply.body()); err != nil {
				return err
			}
			s.backendPID.Store(key.ProcessID)
		}
		if waiting := s.pending.Load(); waiting != nil && waiting.round == s.answered {
			err = s.interceptReply(waiting, reply)
		} else {
			err = s.client.forward(reply, s.server)
		}
		if err != nil {
			return err
		}
		if reply.kind() == serverReady {
			s.answered++
		}
	}
}

// interceptReply handles a reply of the round trip that a fault waits for.
func (s *session) interceptReply(waiting *pendingFault, reply frame) error {
	switch {
	case waiting.moment == afterCommit:
		return s.loseCommitReply(waiting, reply)
	case waiting.moment == beforeCommit:
		select {
		case <-waiting.fired:
		case <-time.After(30 * time.Second):
		case <-s.proxy.ctx.Done():
		}
	case reply.kind() != serverReady:
	case waiting.terminate:
		if err := s.terminate(waiting.Fault); err != nil {
			return err
		}
	default:
		s.pending.Store(nil)
		close(waiting.fired)
		_ = s.server.conn.Close()
		return errors.Join(errCut, s.client.forward(reply, s.server))
	}
	return s.client.forward(reply, s.server)
}

func (s *session) loseCommitReply(waiting *pendingFault, reply frame) error {
	s.failed = s.failed || reply.kind() == serverError
	committed := waiting.implicit && reply.kind() == serverReady && !s.failed
	if reply.kind() == serverComplete {
		var complete pgproto3.CommandComplete
		if err := complete.Decode(reply.body()); err != nil {
			return err
		}
		committed = string(complete.CommandTag) == "COMMIT"
	}
	if committed {
		s.pending.Store(nil)
		close(waiting.fired)
		return errCut
	}
	// Without a COMMIT, only the round trip's end tells whether it committed.
	s.withheld = append(s.withheld, reply...)
	if waiting.implicit && reply.kind() != serverReady {
		return nil
	}
	if reply.kind() == serverReady {
		s.failed = false
		s.pending.Store(nil)
		waiting.putBack()
	}
	replies := s.withheld
	s.withheld = s.withheld[:0]
	return s.client.forward(replies, s.server)
}
