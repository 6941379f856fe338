//go:build !race

package sqlcollapse_test

const raceDetector = false
