// Package e2e drives the built binary as its users do, against a real API server and real engines.
package e2e
