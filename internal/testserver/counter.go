package testserver

import "fmt"

// Counter returns SQL that makes, in the PostgreSQL database at dsn, the sequence executions and the function
// count_execution(), which advances it. That also counts an execution which fails, and one in a read-only transaction.
// It gives its transaction no id, so the server does not take it for a write.
func Counter(dsn string) string {
	return fmt.Sprintf(`
CREATE EXTENSION dblink;
CREATE UNLOGGED SEQUENCE executions;
CREATE FUNCTION count_execution() RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = public AS $$
BEGIN
	IF current_setting('transaction_read_only')::bool THEN
		PERFORM FROM dblink(%s, 'SELECT nextval(''executions'')') AS answer (n bigint);
	ELSE
		PERFORM nextval('executions');
	END IF;
END $$`, quote(dsn))
}
