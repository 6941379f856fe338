module github.com/sqlcollapse/sqlcollapse/examples

go 1.26.0

require (
	github.com/redis/go-redis/v9 v9.24.0
	github.com/sqlcollapse/sqlcollapse v0.0.0-20261231234305-a6ce17dd6189
)

require (
	github.com/cespare/xxhash/v2 v2.3.0 // indirect
	github.com/jackc/pgio v1.0.0 // indirect
	github.com/jackc/pglogrepl v0.0.0-20251213150135-2e8d0df862c1 // indirect
	github.com/jackc/puddle/v2 v2.2.3 // indirect
	github.com/maypok86/otter/v2 v2.4.0 // indirect
	go.uber.org/atomic v1.12.0 // indirect
	golang.org/x/sync v0.24.0 // indirect
)

require (
	github.com/dustin/go-humanize v1.1.0 // indirect
	github.com/google/uuid v1.6.0 // indirect
	github.com/jackc/pgpassfile v1.0.0 // indirect
	github.com/jackc/pgservicefile v0.0.0-20240606120523-5a60cdf6a761 // indirect
	github.com/jackc/pgx/v5 v5.13.0
	github.com/mattn/go-isatty v0.0.24 // indirect
	github.com/ncruces/go-strftime v1.1.0 // indirect
	github.com/remyoudompheng/bigfft v0.0.0-20230129092748-24d4a6f8daec // indirect
	github.com/sqlcollapse/sqlcollapse/rediscollapse v0.0.0-20261231234305-a6ce17dd6189
	github.com/sqlcollapse/sqlcollapse/walcollapse v0.0.0-20261231234305-a6ce17dd6189
	golang.org/x/sys v0.50.0 // indirect
	golang.org/x/text v0.41.0 // indirect
	modernc.org/libc v1.80.1 // indirect
	modernc.org/mathutil v1.7.1 // indirect
	modernc.org/memory v1.12.1 // indirect
	modernc.org/sqlite v1.63.0
)

replace github.com/sqlcollapse/sqlcollapse => ../

replace github.com/sqlcollapse/sqlcollapse/rediscollapse => ../rediscollapse

replace github.com/sqlcollapse/sqlcollapse/walcollapse => ../walcollapse
