// Package sqlite3 has errors like those of ncruces' driver, which are known by the name of their package.
package sqlite3

// An Error has a message of its own.
type Error struct{ Code uint32 }

func (*Error) Error() string { return "no such table" }

// An ExtendedErrorCode is the whole error if SQLite has only its usual message.
type ExtendedErrorCode uint16

func (ExtendedErrorCode) Error() string { return "database is locked" }
