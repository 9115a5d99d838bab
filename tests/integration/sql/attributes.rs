//! Reading attributes the way a person would first type it.

use serde_json::{Value, json};

use super::{TRACE_ID, service_with_spans};

#[test]
fn attributes_are_read_as_the_place_where_they_stand_needs() {
    let service = service_with_spans(&[
        ("a", json!({"llm.model": "gpt", "tokens": 9, "cached": true, "zip": "007", "id": 9007199254740993_i64})),
        (
            "b",
            json!({"llm.model": "gpt", "tokens": 120, "cached": false, "tags": ["x", "y"], "id": 9007199254740992_i64}),
        ),
        ("c", json!({"llm.model": "claude", "tokens": 1000.5})),
        ("d", json!({})),
    ]);
    let names = |condition: &str| format!("SELECT string_agg(name, '' ORDER BY name) FROM spans s WHERE {condition}");
    let values = |rest: &str| format!("SELECT {rest}");
    let cases = [
        (names("attributes['llm.model'] = 'gpt'"), json!([["ab"]])),
        (names("attributes->>'llm.model' = 'gpt' AND name <> 'a'"), json!([["b"]])),
        (names("'claude' = s.attributes->'llm.model'"), json!([["c"]])),
        (names("s.attributes['tokens'] > 100"), json!([["bc"]])),
        (names("attributes->>'tokens' > 100"), json!([["bc"]])),
        (
            names(
                "attributes['tokens']>-1 AND 1<>-1 AND -2<-1 AND 1>=-1 AND -1=-1 AND attributes['tokens'] BETWEEN 10 AND 200",
            ),
            json!([["b"]]),
        ),
        (names("attributes['tokens'] IN (9, 1000.5)"), json!([["ac"]])),
        (names("attributes['tokens'] > duration_ms * 10"), json!([["bc"]])),
        (names("attributes['id'] = 9007199254740993"), json!([["a"]])),
        (names("attributes['cached'] = true"), json!([["a"]])),
        (names("attributes['cached']"), json!([["a"]])),
        (names("NOT attributes['cached']"), json!([["b"]])),
        (names("attributes['cached'] IS NULL"), json!([["cd"]])),
        (names("attributes['llm.model'] > 5 OR attributes['llm.model'] LIKE 'cl%'"), json!([["c"]])),
        (names("attributes['tags'][1] = 'y' AND attributes ? 'tags'"), json!([["b"]])),
        (names("resource['host.name'] = 'web-1' AND events[0]['attributes']['after'] = 3"), json!([["abcd"]])),
        (names("events->0->>'name' = 'retry' AND time > now() - interval '1 hour'"), json!([["abcd"]])),
        (names(&format!("trace_id = '{TRACE_ID}' AND attributes['zip'] = '007'")), json!([["a"]])),
        (
            names("attributes['llm.model'] IN (SELECT attributes['llm.model'] FROM spans WHERE name = 'a')"),
            json!([["ab"]]),
        ),
        (
            values(
                "attributes['tokens'], attributes['cached'], attributes['zip'], attributes['tags'] FROM spans ORDER BY name",
            ),
            json!([
                [9, true, "007", null],
                [120, false, null, ["x", "y"]],
                [1000.5, null, null, null],
                [null, null, null, null]
            ]),
        ),
        (
            values("attributes->>'tokens', json_get(attributes, 'tokens') FROM spans WHERE name = 'a'"),
            json!([["9", 9]]),
        ),
        (values("name FROM spans ORDER BY attributes['tokens'] DESC NULLS LAST LIMIT 3"), json!([["c"], ["b"], ["a"]])),
        (
            values(
                "sum(attributes['tokens']), min(attributes['tokens']), max(attributes['tokens']), count(attributes['tokens']) FROM spans",
            ),
            json!([[1129.5, 9, 1000.5, 3]]),
        ),
        (
            values("min(attributes['llm.model']), count(DISTINCT attributes['llm.model']) FROM spans"),
            json!([["claude", 2]]),
        ),
        (
            values(
                "percentile_cont(0.5) WITHIN GROUP (ORDER BY attributes['tokens']), quantile(sketch(attributes['tokens']), 0.25) FROM spans",
            ),
            json!([[120.0, 64.5]]),
        ),
        (
            values(
                "attributes['llm.model'], sum(attributes['tokens']), max(attributes['tokens']) FROM spans GROUP BY attributes['llm.model'] ORDER BY 1",
            ),
            json!([["claude", 1000.5, 1000.5], ["gpt", 129.0, 120], [null, null, null]]),
        ),
        (
            values(
                "attributes['llm.model'] AS model, count(*) FROM spans GROUP BY model HAVING model = 'gpt' AND max(attributes['tokens']) > 99",
            ),
            json!([["gpt", 2]]),
        ),
        (
            values(
                "upper(attributes['llm.model']), attributes['tokens'] * 2, attributes['tokens']::bigint, coalesce(attributes['none'], 0) FROM spans WHERE name = 'a'",
            ),
            json!([["GPT", 18.0, 9, 0.0]]),
        ),
        (
            values(
                "coalesce(attributes['none'], attributes['tokens']), CASE WHEN attributes['cached'] THEN attributes['llm.model'] ELSE '-' END FROM spans WHERE name = 'a'",
            ),
            json!([[9, "gpt"]]),
        ),
        (
            "WITH calls AS (SELECT attributes['llm.model'] AS model, attributes['tokens'] AS tokens FROM spans) \
             SELECT model, sum(tokens), max(tokens) FROM calls WHERE tokens > 5 AND model <> 'claude' GROUP BY model"
                .to_owned(),
            json!([["gpt", 129.0, 120]]),
        ),
        (
            values(
                "x.name, y.attributes['tokens'] FROM spans x LEFT JOIN spans y ON x.attributes['llm.model'] = y.attributes['llm.model'] AND x.name < y.name ORDER BY 1 LIMIT 2",
            ),
            json!([["a", 120], ["b", null]]),
        ),
        (values(r#"max(attributes->>'tokens'), min(attributes["llm.model"]) FROM spans"#), json!([[1000.5, "claude"]])),
        (
            values("DISTINCT attributes['llm.model'] FROM spans ORDER BY attributes['llm.model'] DESC"),
            json!([[null], ["gpt"], ["claude"]]),
        ),
        (
            values(
                "rank() OVER (ORDER BY attributes['tokens']), sum(attributes['tokens']) OVER (PARTITION BY attributes['llm.model'] ORDER BY name) FROM spans ORDER BY name",
            ),
            json!([[1, 9.0], [2, 129.0], [3, 1000.5], [4, null]]),
        ),
    ];
    let wrong: Vec<_> = (cases.iter())
        .filter_map(|(sql, expected)| {
            let answer: Value = service.post("/api/sql", &json!({"sql": sql})).json().unwrap();
            let cells = |row: &Value| row.as_object().unwrap().values().cloned().collect::<Value>();
            let found = answer.as_array().map_or(answer.clone(), |rows| rows.iter().map(cells).collect());
            (found != *expected).then(|| format!("{sql}\n  gave {found}\n  not  {expected}"))
        })
        .collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));

    let titled = service.sql("SELECT attributes['llm.model'] FROM spans WHERE name = 'c'");
    assert_eq!(titled, [json!({"attributes['llm.model']": "claude"})]);
}
