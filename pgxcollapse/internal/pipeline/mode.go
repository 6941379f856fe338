package pipeline

import (
	"reflect"
	"regexp"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// Supports reports whether a query mode can send a statement without first asking the server about it each time.
func Supports(mode pgx.QueryExecMode) bool {
	return mode == pgx.QueryExecModeCacheStatement || mode == pgx.QueryExecModeCacheDescribe || mode == pgx.QueryExecModeExec
}

var (
	modeSetting = regexp.MustCompile(`(?:^|[\s?&'])default_query_exec_mode\s*=\s*'?(\w+)`)
	modesByName = map[string]pgx.QueryExecMode{
		"cache_statement": pgx.QueryExecModeCacheStatement,
		"cache_describe":  pgx.QueryExecModeCacheDescribe,
		"describe_exec":   pgx.QueryExecModeDescribeExec,
		"exec":            pgx.QueryExecModeExec,
		"simple_protocol": pgx.QueryExecModeSimpleProtocol,
	}
)

// ModeOf returns the query mode that a pool gives its connections.
//
// The Config of a pool from pgxpool.New2 has only the inputs, which pgx resolves each time that it connects. The mode
// is then that of the options, or else of the connection string, or else the default.
func ModeOf(cfg *pgxpool.Config) pgx.QueryExecMode {
	if mode := cfg.ConnConfig.DefaultQueryExecMode; mode != 0 {
		return mode
	}
	options := reflect.ValueOf(cfg.ConnConfig).Elem().FieldByName("Connect2Options") // older versions lack it
	if options.Kind() == reflect.Pointer && !options.IsNil() {
		if field := options.Elem().FieldByName("DefaultQueryExecMode"); field.IsValid() {
			if mode, _ := field.Interface().(*pgx.QueryExecMode); mode != nil {
				return *mode
			}
		}
	}
	if settings := modeSetting.FindAllStringSubmatch(cfg.ConnString(), -1); settings != nil {
		return modesByName[settings[len(settings)-1][1]]
	}
	return pgx.QueryExecModeCacheStatement
}
