// Package servers runs throwaway PostgreSQL and Apache Kafka servers as local
// processes on 127.0.0.1, on Linux and macOS. It installs the programs that it
// lacks into CacheDir. A server ends with the process that started it, however
// that process ends.
//
// A server's Start, Stop, Kill and Close must not be called concurrently.
package servers
