package location

import (
	"fmt"
	"strings"

	"github.com/google/uuid"
)

// Heartbeat is what a sender keeps in Kafka, in the metadata of a committed offset.
type Heartbeat struct {
	Installation uuid.UUID
	Beat         int64
}

// heartbeatFormat is a stored format. It ends the metadata, so that a reader which does not know it can ignore it.
const (
	heartbeatStart  = "installation="
	heartbeatFormat = heartbeatStart + "%s beat=%d"
)

func (h Heartbeat) String() string { return fmt.Sprintf(heartbeatFormat, h.Installation, h.Beat) }

// ParseHeartbeat reports false for metadata that ends in none.
func ParseHeartbeat(metadata string) (h Heartbeat, ok bool) {
	start := strings.Index(metadata, heartbeatStart)
	if start < 0 {
		return h, false
	}
	var id string
	if _, err := fmt.Sscanf(metadata[start:], heartbeatFormat, &id, &h.Beat); err != nil {
		return h, false
	}
	installation, err := uuid.Parse(id)
	h.Installation = installation
	return h, err == nil
}
