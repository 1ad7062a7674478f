// Package browser does an operator's jobs in the console's pages, with Chromium, on real PostgreSQL and Kafka.
// Run it with make test-browser.
package browser
