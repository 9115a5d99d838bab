// Asks the Postgres port through pgx, in each of its query modes, and prints the answers as JSON.
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"
	"time"

	"github.com/jackc/pgx/v5"
)

type answers struct {
	Attempts int64
	MaxExec  float64
	Newest   time.Time
	JobIDs   []string
	Rows     map[string]int
	Refusal  string
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return value
}

func ask(url string, mode pgx.QueryExecMode) answers {
	ctx := context.Background()
	config := must(pgx.ParseConfig(url))
	config.DefaultQueryExecMode = mode
	conn := must(pgx.ConnectConfig(ctx, config))
	defer conn.Close(ctx)
	found := answers{Rows: map[string]int{}}

	row := conn.QueryRow(ctx, `
		SELECT count(*), max(exec_ms), max(time) FROM attempts
		WHERE queue = $1 AND attempt >= $2 AND exec_ms > $3 AND handler_ran = $4 AND time > $5`,
		"ai", 1, 0.5, true, time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC))
	must(0, row.Scan(&found.Attempts, &found.MaxExec, &found.Newest))

	tx := must(conn.Begin(ctx))
	rows := must(tx.Query(ctx, "SELECT job_id FROM jobs ORDER BY job_id LIMIT $1", 3))
	found.JobIDs = must(pgx.CollectRows(rows, pgx.RowTo[string]))
	must(0, tx.Commit(ctx))

	if _, err := conn.Exec(ctx, "DELETE FROM jobs WHERE queue = $1", "ai"); err != nil {
		found.Refusal = err.Error()
	}
	for _, table := range []string{"jobs", "attempts", "llm_calls", "spans"} {
		rows := must(conn.Query(ctx, "SELECT * FROM "+table))
		found.Rows[table] = len(must(pgx.CollectRows(rows, pgx.RowToMap)))
	}
	return found
}

func main() {
	all := map[string]answers{}
	for _, mode := range []pgx.QueryExecMode{
		pgx.QueryExecModeCacheStatement,
		pgx.QueryExecModeCacheDescribe,
		pgx.QueryExecModeDescribeExec,
		pgx.QueryExecModeExec,
		pgx.QueryExecModeSimpleProtocol,
	} {
		all[mode.String()] = ask(os.Args[1], mode)
	}
	must(0, json.NewEncoder(os.Stdout).Encode(all))
}
