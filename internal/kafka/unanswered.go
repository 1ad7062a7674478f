package kafka

import "fmt"

// Unanswered explains why an operator's request to the brokers failed as a whole.
func Unanswered(err error) error {
	if refused := Refused(err); refused != nil {
		return refused
	}
	return fmt.Errorf("no answer from Kafka; check --brokers and the TLS and SASL settings: %w", err)
}
