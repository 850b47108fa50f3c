-- The messages, under the names that mcp-wiretap's queries use.
DROP VIEW IF EXISTS events;
CREATE VIEW events AS
SELECT entries.id,
       sessions.id AS session_id,
       strftime('%Y-%m-%dT%H:%M:%S', at / 1000000, 'unixepoch') || printf('.%06dZ', at % 1000000) AS timestamp,
       direction, kind, guest, message_id, method, tool_name,
       latency_us / 1000.0 AS latency_ms,
       size, verdict, rule, outcome,
       coalesce(outcome <> 'ok', 0) AS is_error,
       error_code, entries.redactions, redacted_kinds, masked, truncated, detail, preview, payload,
       guest_name, coalesce(server, sessions.name) AS server, decided_by, revealed
FROM entries JOIN sessions ON sessions.number = entries.session
WHERE direction IS NOT NULL;
