//! From text to a plan that only reads, and whose size is bounded.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::execution::SessionState;
use datafusion::execution::context::SQLOptions;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::parser;
use datafusion::sql::sqlparser::ast::{Expr, ObjectName, Query, SetExpr, Statement, TableFactor, Visit, Visitor};
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::{ErrorKind, QueryError};

const MAX_BYTES: usize = 1 << 20;
/// Bounds the depth of a syntax tree before it can be measured, as dropping one recurses.
const MAX_TOKENS: usize = 50_000;
const MAX_EXPRESSION_DEPTH: usize = 200;
/// Tables and `SELECT`s, with each use of a `WITH` query written out, as the planner does.
const MAX_SOURCES: usize = 400;

pub(super) async fn plan(state: &SessionState, statement: Statement) -> Result<LogicalPlan, QueryError> {
    let plan = state.statement_to_plan(parser::Statement::Statement(Box::new(statement))).await?;
    let reads_only = SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
    reads_only.verify_plan(&plan).map_err(|_| read_only())?;
    Ok(plan)
}

/// Needs the stack of a query thread.
pub(super) fn parse(sql: &str) -> Result<Statement, QueryError> {
    let tokens = tokenize(sql)?;
    if tokens.iter().filter(|token| is_significant(token)).count() > MAX_TOKENS {
        return Err(too_large(MAX_TOKENS, "words and signs"));
    }
    // A type such as `int[][]` nests without being an expression.
    let brackets = tokens.iter().filter(|token| is_significant(token)).map(|token| &token.token);
    let chained = brackets.clone().zip(brackets.skip(1)).filter(|pair| *pair == (&Token::RBracket, &Token::LBracket));
    if chained.count() > MAX_EXPRESSION_DEPTH {
        return Err(too_large(MAX_EXPRESSION_DEPTH, "chained brackets"));
    }
    // DataFusion's own forms of these, such as `COPY t TO 'file' STORED AS CSV`, would only be syntax errors here.
    if let Some(Token::Word(first)) = tokens.iter().find(|token| is_significant(token)).map(|token| &token.token)
        && matches!(first.keyword, Keyword::COPY | Keyword::CREATE)
    {
        return Err(read_only());
    }
    let tokens = tokens.into_iter().flat_map(detach_sign).collect();
    let statements = Parser::new(&PostgreSqlDialect {}).with_tokens_with_locations(tokens).parse_statements()?;
    let [statement] = <[Statement; 1]>::try_from(statements)
        .map_err(|all| QueryError::invalid(format!("expected one statement, found {}", all.len())))?;
    match statement.visit(&mut Inspection::default()) {
        ControlFlow::Break(error) => Err(error),
        ControlFlow::Continue(()) => Ok(statement),
    }
}

/// The tokenizer takes the `>-` of `a>-1` for one operator. PostgreSQL does not.
fn detach_sign(token: TokenWithSpan) -> Vec<TokenWithSpan> {
    let Token::CustomBinaryOperator(text) = &token.token else { return vec![token] };
    let operator = match text.strip_suffix('-') {
        Some("<") => Token::Lt,
        Some("<=") => Token::LtEq,
        Some(">") => Token::Gt,
        Some(">=") => Token::GtEq,
        Some("<>") => Token::Neq,
        _ => return vec![token],
    };
    vec![TokenWithSpan::new(operator, token.span), TokenWithSpan::new(Token::Minus, token.span)]
}

fn tokenize(sql: &str) -> Result<Vec<TokenWithSpan>, QueryError> {
    if sql.len() > MAX_BYTES {
        return Err(too_large(MAX_BYTES, "bytes"));
    }
    Ok(Tokenizer::new(&PostgreSqlDialect {}, sql).tokenize_with_location().map_err(ParserError::from)?)
}

/// A statement's words, values and signs, without space and comments.
pub fn words(sql: &str) -> Result<Vec<Token>, QueryError> {
    Ok(tokenize(sql)?.into_iter().filter(is_significant).map(|token| token.token).collect())
}

fn is_significant(token: &TokenWithSpan) -> bool {
    !matches!(token.token, Token::Whitespace(_))
}

fn too_large(limit: usize, what: &str) -> QueryError {
    QueryError::invalid(format!("the statement is too large: it has more than {limit} {what}"))
}

fn read_only() -> QueryError {
    QueryError::new(ErrorKind::ReadOnly, "the tables are read-only: only SELECT, EXPLAIN, DESCRIBE and SHOW can run")
}

/// Refuses what writes, and what is too deep for the planner.
#[derive(Default)]
struct Inspection {
    depth: usize,
    sources: usize,
    /// `sources` at the start of each query that is being visited.
    sources_before: Vec<usize>,
    with_names: HashMap<*const Query, String>,
    with_sources: HashMap<String, usize>,
}

impl Inspection {
    fn count_sources(&mut self, count: usize) -> ControlFlow<QueryError> {
        self.sources += count;
        if self.sources > MAX_SOURCES {
            return ControlFlow::Break(too_large(MAX_SOURCES, "tables and subqueries"));
        }
        ControlFlow::Continue(())
    }
}

impl Visitor for Inspection {
    type Break = QueryError;

    fn pre_visit_statement(&mut self, statement: &Statement) -> ControlFlow<QueryError> {
        match statement {
            Statement::Query(_)
            | Statement::Explain { .. }
            | Statement::ExplainTable { .. }
            | Statement::ShowTables { .. }
            | Statement::ShowColumns { .. }
            | Statement::ShowFunctions { .. } => ControlFlow::Continue(()),
            _ => ControlFlow::Break(read_only()),
        }
    }

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<QueryError> {
        self.sources_before.push(self.sources);
        for named in query.with.iter().flat_map(|with| &with.cte_tables) {
            self.with_names.insert(&*named.query, named.alias.name.value.to_lowercase());
        }
        let mut parts = vec![&*query.body];
        while let Some(part) = parts.pop() {
            match part {
                SetExpr::SetOperation { left, right, .. } => parts.extend([&**left, &**right]),
                _ => self.count_sources(1)?,
            }
        }
        query.pipe_operators.iter().try_for_each(|_| self.count_sources(1))
    }

    fn post_visit_query(&mut self, query: &Query) -> ControlFlow<QueryError> {
        let within = self.sources - self.sources_before.pop().unwrap_or_default();
        if let Some(name) = self.with_names.remove(&std::ptr::from_ref(query)) {
            let most = self.with_sources.entry(name).or_default();
            *most = within.max(*most);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_relation(&mut self, relation: &ObjectName) -> ControlFlow<QueryError> {
        self.count_sources(self.with_sources.get(&table_name(relation)).copied().unwrap_or_default())
    }

    fn pre_visit_table_factor(&mut self, _: &TableFactor) -> ControlFlow<QueryError> {
        self.count_sources(1)
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<QueryError> {
        self.depth += levels(expr);
        if self.depth > MAX_EXPRESSION_DEPTH {
            let what = "levels in one expression (IN takes a longer list than OR does)";
            return ControlFlow::Break(too_large(MAX_EXPRESSION_DEPTH, what));
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &Expr) -> ControlFlow<QueryError> {
        self.depth -= levels(expr);
        ControlFlow::Continue(())
    }
}

/// In lower case, without its schema.
pub(super) fn table_name(relation: &ObjectName) -> String {
    relation.0.last().and_then(|part| part.as_ident()).map(|name| name.value.to_lowercase()).unwrap_or_default()
}

/// `a[1][2]` is flat as written, and nested once planned.
fn levels(expr: &Expr) -> usize {
    match expr {
        Expr::CompoundFieldAccess { access_chain, .. } => access_chain.len(),
        _ => 1,
    }
}

/// One statement of a script.
#[derive(Debug, PartialEq)]
pub struct Part<'a> {
    /// Where `sql` starts in the script, in bytes.
    pub offset: usize,
    pub sql: &'a str,
    /// A semicolon ends it.
    pub terminated: bool,
}

/// Cuts a script at its semicolons, and leaves out the parts that hold only space and comments.
pub fn split(script: &str) -> Result<Vec<Part<'_>>, QueryError> {
    let mut characters = script.char_indices();
    let (mut line, mut column) = (1, 1);
    let (mut parts, mut offset, mut has_words) = (Vec::new(), 0, false);
    for token in tokenize(script)? {
        if token.token != Token::SemiColon {
            has_words |= is_significant(&token);
            continue;
        }
        // Tokens know their line and column, but not their offset.
        let semicolon = characters.find(|(_, character)| {
            let here = (line, column);
            (line, column) = if *character == '\n' { (line + 1, 1) } else { (line, column + 1) };
            here == (token.span.start.line, token.span.start.column)
        });
        let Some((end, _)) = semicolon else { break };
        if std::mem::take(&mut has_words) {
            parts.push(Part { offset, sql: &script[offset..end], terminated: true });
        }
        offset = end + 1;
    }
    if has_words {
        parts.push(Part { offset, sql: &script[offset..], terminated: false });
    }
    Ok(parts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_is_cut_only_at_semicolons_outside_strings_and_comments() {
        let parts = split("select 'é;';; -- a;b\nselect \";\" /* ; */;\n select 3 -- end").unwrap();
        let texts: Vec<_> = parts.iter().map(|part| (part.sql, part.terminated)).collect();
        assert_eq!(
            texts,
            [("select 'é;'", true), (" -- a;b\nselect \";\" /* ; */", true), ("\n select 3 -- end", false)]
        );
        assert_eq!(split("-- nothing\n;").unwrap(), []);
    }
}
