// Package telemetry has only tests, which look at a node as its operator does: by
// its metrics, its traces, and its status page in a browser.
package telemetry
