//go:build race

package rediscollapse

func init() { raceDetector = true }
