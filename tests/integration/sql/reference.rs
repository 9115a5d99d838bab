//! The reference pages say what the code does.

use std::fmt::Write;
use std::path::Path;

use queuelens::query::{named, reference};
use queuelens::tables::Table;

const GENERATED: &str = "<!-- The rest is generated: UPDATE_DOCS=1 cargo test reference -->\n";

/// Checks the generated end of a page, or rewrites it when `UPDATE_DOCS` is set.
#[track_caller]
fn assert_current(page: &str, generated: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(page);
    let text = std::fs::read_to_string(&path).unwrap();
    let current = [text.split_once(GENERATED).unwrap().0, GENERATED, generated].concat();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, current).unwrap();
    } else {
        assert!(text == current, "{page} is out of date: run `UPDATE_DOCS=1 cargo test reference`");
    }
}

#[test]
fn the_page_on_the_tables_lists_every_column() {
    let mut page = String::new();
    for table in Table::ALL {
        writeln!(page, "\n## {}\n\n| Column | Type | Meaning |\n|---|---|---|", table.name()).unwrap();
        for column in reference::describe(table.name(), &table.schema()).columns {
            let nullable = if column.nullable { "?" } else { "" };
            writeln!(page, "| `{}` | {}{nullable} | {} |", column.name, column.r#type, column.description.unwrap())
                .unwrap();
        }
    }
    assert_current("docs/tables.md", &page);
}

#[test]
fn the_page_on_the_named_queries_lists_each_with_its_parameters() {
    let mut page = String::new();
    for query in named::all().filter(|query| query.is_for_people()) {
        writeln!(
            page,
            "\n## {}\n\n{}\n\n| Parameter | Default | Meaning |\n|---|---|---|",
            query.name, query.description
        )
        .unwrap();
        for param in &query.params {
            let default = param.default.as_ref().map_or("required".to_owned(), |value| format!("`{value}`"));
            writeln!(page, "| `{}` | {default} | {} |", param.name, param.description).unwrap();
        }
    }
    assert_current("docs/queries.md", &page);
}

/// `tests/e2e/test_openapi.py` checks what the description says of each.
#[test]
fn every_route_is_in_the_openapi_description() {
    let description: serde_json::Value = serde_json::from_str(include_str!("../../../docs/openapi.json")).unwrap();
    let mut places = vec![Path::new(env!("CARGO_MANIFEST_DIR")).join("src")];
    let mut routes = Vec::new();
    while let Some(place) = places.pop() {
        if place.is_dir() {
            places.extend(place.read_dir().unwrap().map(|entry| entry.unwrap().path()));
            continue;
        }
        let code = std::fs::read_to_string(place).unwrap_or_default();
        let paths =
            code.split(".route(").skip(1).filter_map(|call| call.trim_start().strip_prefix('"')?.split('"').next());
        // A catch-all serves files, or relays to routes that are described.
        routes.extend(paths.filter(|path| !path.contains("{*") && !path.starts_with("/assets/")).map(str::to_owned));
    }
    assert!(routes.contains(&"/api/sql".to_owned()));
    routes.retain(|route| description["paths"].get(route).is_none());
    assert!(routes.is_empty(), "docs/openapi.json lacks {routes:?}");
}
