//! Rewrites `attributes['key']`, `->` and `->>` into function calls, and decides from the place where a value
//! stands how it is read.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    self, AccessExpr, BinaryOperator as Op, CastKind, DataType, Distinct, ExactNumberInfo, Expr, Function, FunctionArg,
    FunctionArgExpr, FunctionArgumentList, FunctionArguments, Ident, OrderBy, OrderByExpr, OrderByKind, Query, Select,
    SelectItem, SetExpr, Statement, Subscript, UnaryOperator, VisitMut, VisitorMut, WindowSpec, WindowType,
    visit_expressions,
};

use super::functions::{LOOK_UP, Reading};

const JSON_COLUMNS: [&str; 5] = ["attributes", "resource", "scope", "events", "links"];
const LOOK_UP_TEXT: &str = "json_as_text";
/// The most digits of an integer that a double always holds.
const EXACT_DIGITS: usize = 15;

/// Functions that hand a value on as it is, or only count it.
const KEEP_THE_TYPE: &str = "count min max any_value first_value last_value nth_value lag lead grouping";
const TAKE_NUMBERS: &str = "sketch sum avg mean median approx_median percentile_cont quantile_cont approx_percentile_cont \
    approx_percentile_cont_with_weight stddev stddev_pop stddev_samp var var_pop var_samp corr covar covar_pop \
    covar_samp regr_slope regr_intercept abs round trunc ceil floor signum sqrt power pow exp ln log log2 log10";
const TAKE_FLAGS: &str = "bool_and bool_or";
/// Functions whose arguments share one type.
const CHOOSE: &str = "coalesce nullif ifnull nvl greatest least";

pub fn rewrite(statement: &mut Statement) {
    if has_access(statement) {
        let ControlFlow::Continue(()) = statement.visit(&mut Rewriter);
    }
}

struct Rewriter;

impl VisitorMut for Rewriter {
    type Break = Infallible;

    /// The planner matches a `SELECT DISTINCT`'s sort keys with its columns only by name.
    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Infallible> {
        if let SetExpr::Select(select) = &mut *query.body
            && select.distinct == Some(Distinct::Distinct)
            && let Some(OrderBy { kind: OrderByKind::Expressions(keys), .. }) = &mut query.order_by
        {
            add_titles(select);
            for item in &select.projection {
                if let SelectItem::ExprWithAlias { expr, alias } = item {
                    let same = keys.iter_mut().filter(|key| has_access(&key.expr) && key.expr == *expr);
                    same.for_each(|key| key.expr = Expr::Identifier(alias.clone()));
                }
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Infallible> {
        add_titles(select);
        ControlFlow::Continue(())
    }

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<Infallible> {
        read_all(select.selection.iter_mut().chain(&mut select.having), Reading::Flag);
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
        if is_access(expr) {
            *expr = look_up(take(expr));
        } else {
            read_operands(expr);
        }
        ControlFlow::Continue(())
    }
}

/// Titles the columns that read attributes as they were typed.
fn add_titles(select: &mut Select) {
    for item in &mut select.projection {
        if let SelectItem::UnnamedExpr(expr) = item
            && has_access(expr)
        {
            let alias = Ident::with_quote('"', expr.to_string());
            *item = SelectItem::ExprWithAlias { expr: take(expr), alias };
        }
    }
}

fn has_access(node: &impl ast::Visit) -> bool {
    visit_expressions(node, |expr| if is_access(expr) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        .is_break()
}

fn is_access(expr: &Expr) -> bool {
    match expr {
        Expr::BinaryOp { op: Op::Arrow | Op::LongArrow, .. } => true,
        Expr::CompoundFieldAccess { root, access_chain } => column_and_keys(root, access_chain).is_some(),
        _ => false,
    }
}

/// Takes `s.events[0]['name']` apart, if it reads one of the JSON columns.
fn column_and_keys(root: &Expr, chain: &[AccessExpr]) -> Option<(Expr, Vec<Expr>)> {
    let mut names = match root {
        Expr::Identifier(name) => vec![name.clone()],
        Expr::CompoundIdentifier(names) => names.clone(),
        _ => return None,
    };
    let mut keys = Vec::new();
    for step in chain {
        match step {
            AccessExpr::Dot(Expr::Identifier(name)) if keys.is_empty() => names.push(name.clone()),
            AccessExpr::Subscript(Subscript::Index { index: Expr::Identifier(key) }) if key.quote_style.is_some() => {
                keys.push(Expr::value(ast::Value::SingleQuotedString(key.value.clone())));
            }
            AccessExpr::Subscript(Subscript::Index { index }) => keys.push(index.clone()),
            _ => return None,
        }
    }
    let column = names.last()?;
    let is_json = JSON_COLUMNS.iter().any(|known| column.value.eq_ignore_ascii_case(known));
    let column = if names.len() == 1 { Expr::Identifier(column.clone()) } else { Expr::CompoundIdentifier(names) };
    (is_json && !keys.is_empty()).then_some((column, keys))
}

fn look_up(access: Expr) -> Expr {
    match access {
        Expr::BinaryOp { mut left, op, right } => {
            // The left side is already rewritten, so `a->'b'->>'c'` extends its path.
            let mut path = match unnest(&mut left) {
                Expr::Function(inner) if name_of(inner) == LOOK_UP => arguments(inner).map(take).collect(),
                json => vec![take(json)],
            };
            path.push(*right);
            call(if op == Op::Arrow { LOOK_UP } else { LOOK_UP_TEXT }, path)
        }
        Expr::CompoundFieldAccess { ref root, ref access_chain } => match column_and_keys(root, access_chain) {
            Some((column, keys)) => call(LOOK_UP, std::iter::once(column).chain(keys)),
            None => access,
        },
        other => other,
    }
}

fn read_operands(expr: &mut Expr) {
    match expr {
        Expr::BinaryOp { left, op, right } => match op {
            Op::Plus | Op::Minus | Op::Multiply | Op::Divide | Op::Modulo => {
                read_all([&mut **left, right], Reading::Number);
            }
            Op::And | Op::Or => read_all([&mut **left, right], Reading::Flag),
            Op::Lt | Op::LtEq | Op::Gt | Op::GtEq => read_alike([&mut **left, right], Reading::Number),
            Op::Eq | Op::NotEq => read_alike([&mut **left, right], Reading::Text),
            _ => read_all([&mut **left, right], Reading::Text),
        },
        Expr::IsDistinctFrom(left, right)
        | Expr::IsNotDistinctFrom(left, right)
        | Expr::AnyOp { left, right, .. }
        | Expr::AllOp { left, right, .. } => read_alike([&mut **left, right], Reading::Text),
        Expr::Between { expr, low, high, .. } => read_alike([&mut **expr, low, high], Reading::Number),
        Expr::InList { expr, list, .. } => read_alike(list.iter_mut().chain([&mut **expr]), Reading::Text),
        Expr::InSubquery { expr, subquery, .. } => {
            read(expr, Reading::Text);
            if let SetExpr::Select(select) = &mut *subquery.body
                && let [SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. }] =
                    &mut select.projection[..]
            {
                read(expr, Reading::Text);
            }
        }
        Expr::UnaryOp { op: UnaryOperator::Not, expr }
        | Expr::IsTrue(expr)
        | Expr::IsNotTrue(expr)
        | Expr::IsFalse(expr)
        | Expr::IsNotFalse(expr) => read(expr, Reading::Flag),
        Expr::UnaryOp { expr, .. } | Expr::Ceil { expr, .. } | Expr::Floor { expr, .. } => read(expr, Reading::Number),
        Expr::Like { expr, pattern: other, .. }
        | Expr::ILike { expr, pattern: other, .. }
        | Expr::SimilarTo { expr, pattern: other, .. }
        | Expr::Position { expr, r#in: other } => read_all([&mut **expr, other], Reading::Text),
        Expr::Cast { expr, .. } | Expr::Substring { expr, .. } | Expr::Trim { expr, .. } => read(expr, Reading::Text),
        Expr::Case { operand, conditions, else_result, .. } => {
            let tests = conditions.iter_mut().map(|when| &mut when.condition);
            match operand {
                Some(operand) => read_alike(tests.chain([&mut **operand]), Reading::Text),
                None => read_all(tests, Reading::Flag),
            }
            choose(conditions.iter_mut().map(|when| &mut when.result).chain(else_result.as_deref_mut()));
        }
        Expr::Function(function) => read_arguments(function),
        _ => {}
    }
}

/// Reads the alternatives of a `CASE` or `coalesce` as a literal among them suggests. Where all are attributes,
/// they keep their types, and the place where the whole stands decides.
fn choose<'a>(alternatives: impl Iterator<Item = &'a mut Expr>) {
    let mut alternatives: Vec<_> = alternatives.collect();
    let is_attribute = |expr: &mut Expr| matches!(unnest(expr), Expr::Function(call) if name_of(call) == LOOK_UP);
    if !alternatives.iter_mut().all(|expr| is_attribute(expr)) {
        read_alike(alternatives, Reading::Text);
    }
}

fn read_arguments(function: &mut Function) {
    let name = name_of(function);
    read_all(function.filter.as_deref_mut(), Reading::Flag);
    if let Some(WindowType::WindowSpec(window @ WindowSpec { window_frame: None, .. })) = &mut function.over {
        window.order_by = window.order_by.drain(..).flat_map(plain_sort_keys).collect();
    }
    if is_among(&name, "min max") {
        // As text, '999' would be the greatest of counts.
        for argument in arguments(function) {
            if let Expr::Function(inner) = unnest(argument)
                && name_of(inner) == LOOK_UP_TEXT
            {
                inner.name = Ident::new(LOOK_UP).into();
            }
        }
    } else if is_among(&name, TAKE_NUMBERS) {
        read_all(function.within_group.iter_mut().map(|order| &mut order.expr), Reading::Number);
        read_all(arguments(function), Reading::Number);
    } else if is_among(&name, TAKE_FLAGS) {
        read_all(arguments(function), Reading::Flag);
    } else if is_among(&name, CHOOSE) {
        choose(arguments(function));
    } else if !is_among(&name, KEEP_THE_TYPE) {
        read_all(arguments(function), Reading::Text);
    }
}

/// A window cannot be ordered by a value with its type, so it is ordered by the number and then by the text.
fn plain_sort_keys(key: OrderByExpr) -> Vec<OrderByExpr> {
    let mut keys = vec![key.clone(), key];
    read(&mut keys[0].expr, Reading::Number);
    read(&mut keys[1].expr, Reading::Text);
    keys.dedup();
    keys
}

/// Reads operands that must share a type as the first literal among them suggests.
fn read_alike<'a>(operands: impl IntoIterator<Item = &'a mut Expr>, otherwise: Reading) {
    let operands: Vec<_> = operands.into_iter().collect();
    let reading = operands.iter().find_map(|operand| suggestion(operand)).unwrap_or(otherwise);
    read_all(operands, reading);
}

fn suggestion(expr: &Expr) -> Option<Reading> {
    match expr {
        Expr::Value(literal) => match &literal.value {
            ast::Value::Number(digits, _) if digits.len() > EXACT_DIGITS && digits.parse::<i64>().is_ok() => {
                Some(Reading::Integer)
            }
            ast::Value::Number(..) => Some(Reading::Number),
            ast::Value::Boolean(_) => Some(Reading::Flag),
            ast::Value::SingleQuotedString(_) => Some(Reading::Text),
            _ => None,
        },
        Expr::Nested(inner) | Expr::UnaryOp { op: UnaryOperator::Minus, expr: inner } => suggestion(inner),
        Expr::BinaryOp { op: Op::Plus | Op::Minus | Op::Multiply | Op::Divide, .. } => Some(Reading::Number),
        Expr::Array(array) => array.elem.iter().find_map(suggestion),
        _ => None,
    }
}

fn read_all<'a>(operands: impl IntoIterator<Item = &'a mut Expr>, reading: Reading) {
    operands.into_iter().for_each(|operand| read(operand, reading));
}

/// Wraps an operand that may be an attribute's value.
fn read(operand: &mut Expr, reading: Reading) {
    let operand = unnest(operand);
    let may_be_value = match &*operand {
        Expr::Function(function) if name_of(function) == LOOK_UP_TEXT => return cast_text(operand, reading),
        Expr::Function(function) => {
            let name = name_of(function);
            name == LOOK_UP || is_among(&name, KEEP_THE_TYPE) || is_among(&name, CHOOSE)
        }
        Expr::Identifier(_) | Expr::CompoundIdentifier(_) | Expr::Case { .. } | Expr::Subquery(_) => true,
        _ => false,
    };
    if may_be_value {
        *operand = call(reading.function(), [take(operand)]);
    }
}

/// `->>` gives text, which would not add up, and would put '9' after '10'.
fn cast_text(operand: &mut Expr, reading: Reading) {
    let data_type = match reading {
        Reading::Text => return,
        Reading::Number => DataType::Double(ExactNumberInfo::None),
        Reading::Integer => DataType::BigInt(None),
        Reading::Flag => DataType::Boolean,
    };
    let expr = Box::new(take(operand));
    *operand = Expr::Cast { kind: CastKind::TryCast, expr, data_type, array: false, format: None };
}

fn unnest(expr: &mut Expr) -> &mut Expr {
    match expr {
        Expr::Nested(inner) => unnest(inner),
        other => other,
    }
}

fn take(expr: &mut Expr) -> Expr {
    std::mem::replace(expr, Expr::value(ast::Value::Null))
}

fn name_of(function: &Function) -> String {
    function.name.to_string().to_ascii_lowercase()
}

fn is_among(name: &str, names: &str) -> bool {
    names.split(' ').any(|known| known == name)
}

fn arguments(function: &mut Function) -> impl Iterator<Item = &mut Expr> {
    let list = match &mut function.args {
        FunctionArguments::List(list) => &mut list.args[..],
        _ => &mut [],
    };
    list.iter_mut().filter_map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    })
}

pub fn call(name: &str, arguments: impl IntoIterator<Item = Expr>) -> Expr {
    let args = arguments.into_iter().map(|expr| FunctionArg::Unnamed(FunctionArgExpr::Expr(expr))).collect();
    Expr::Function(Function {
        name: Ident::new(name).into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList { duplicate_treatment: None, args, clauses: Vec::new() }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}
