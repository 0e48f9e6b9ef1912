//! Turns each operator and filter of a parsed template into a [`Step`], and each decimal into an exact one.
//!
//! MiniJinja's own operators cannot be replaced, and they use floats and take null for the text `None`.

use minijinja::{
    Value,
    machinery::{
        Span,
        ast::{self, BinOpKind, CallArg, CompareOpKind, Expr, Spanned, Stmt, UnaryOpKind},
    },
};

use super::{
    arithmetic::Operator,
    compare::Comparison,
    escape::CSV_SEPARATORS,
    number::Number,
    step::{self, Absence, Action, Step, Usage},
};

/// A chain of operators or filters nests as deep as it is long.
const LONGEST_CHAIN: usize = 250;

pub type Rewritten<T> = Result<T, (Span, String)>;

/// Finds the mistakes in one call, filter or test.
pub type Check<'c> = &'c dyn Fn(&Expr) -> Result<(), String>;

#[derive(Clone, Copy)]
pub struct Rewriter<'c> {
    source: &'c str,
    check: Check<'c>,
    /// For the whole source.
    usual: Absence,
    absence: Absence,
    depth: usize,
}

/// A copy of `$node` as that variant, with these fields.
macro_rules! copy {
    ($kind:ident::$variant:ident($node:expr) { $($fields:tt)* }) => {
        $kind::$variant(Spanned::new(ast::$variant { $($fields)* }, $node.span()))
    };
}

impl<'c> Rewriter<'c> {
    pub fn new(source: &'c str, absence: Absence, check: Check<'c>) -> Self {
        Self { source, check, usual: absence, absence, depth: 0 }
    }

    pub fn statement<'s>(self, statement: &Stmt<'s>) -> Rewritten<Stmt<'s>> {
        let body = |body: &[Stmt<'s>]| body.iter().map(|it| self.statement(it)).collect::<Rewritten<Vec<_>>>();
        let kept = |expr: &Expr<'s>| self.expression(expr, Usage::Kept);
        let operand = |expr: &Expr<'s>| self.operand(expr);
        let definition = |it: &Spanned<ast::Macro<'s>>| {
            let (args, defaults) = (self.each(&it.args, Usage::Kept)?, self.each(&it.defaults, Usage::Kept)?);
            Ok(Spanned::new(ast::Macro { name: it.name, args, defaults, body: body(&it.body)? }, it.span()))
        };
        Ok(match statement {
            Stmt::Template(it) => copy!(Stmt::Template(it) { children: body(&it.children)? }),
            Stmt::EmitRaw(it) => copy!(Stmt::EmitRaw(it) { raw: it.raw }),
            Stmt::EmitExpr(it) => copy!(Stmt::EmitExpr(it) { expr: self.printed(&it.expr)? }),
            Stmt::ForLoop(it) => copy!(Stmt::ForLoop(it) {
                target: kept(&it.target)?,
                iter: self.step(&it.iter, Action::Loop, &[&it.iter])?,
                filter_expr: it.filter_expr.as_ref().map(|it| self.condition(it, Usage::Kept)).transpose()?,
                recursive: it.recursive,
                body: body(&it.body)?,
                else_body: body(&it.else_body)?,
            }),
            Stmt::IfCond(it) => copy!(Stmt::IfCond(it) {
                expr: self.condition(&it.expr, Usage::Kept)?,
                true_body: body(&it.true_body)?,
                false_body: body(&it.false_body)?,
            }),
            Stmt::WithBlock(it) => {
                let assignments = it.assignments.iter().map(|(target, expr)| Ok((kept(target)?, operand(expr)?)));
                copy!(Stmt::WithBlock(it) { assignments: assignments.collect::<Rewritten<_>>()?, body: body(&it.body)? })
            }
            Stmt::Set(it) => copy!(Stmt::Set(it) { target: kept(&it.target)?, expr: self.separator(&it.expr)? }),
            Stmt::SetBlock(it) => copy!(Stmt::SetBlock(it) {
                target: kept(&it.target)?,
                filter: it.filter.as_ref().map(operand).transpose()?,
                body: body(&it.body)?,
            }),
            Stmt::AutoEscape(it) => copy!(Stmt::AutoEscape(it) { enabled: kept(&it.enabled)?, body: body(&it.body)? }),
            Stmt::FilterBlock(it) => copy!(Stmt::FilterBlock(it) {
                filter: operand(&it.filter)?,
                filter_span: it.filter_span,
                body: body(&it.body)?,
            }),
            Stmt::Macro(it) => Stmt::Macro(definition(it)?),
            Stmt::CallBlock(it) => copy!(Stmt::CallBlock(it) {
                call: self.call(&it.call)?,
                call_expr_span: it.call_expr_span,
                macro_decl: definition(&it.macro_decl)?,
            }),
            Stmt::Do(it) => copy!(Stmt::Do(it) { call: self.call(&it.call)? }),
            Stmt::Continue(it) => copy!(Stmt::Continue(it) {}),
            Stmt::Break(it) => copy!(Stmt::Break(it) {}),
        })
    }

    fn printed<'s>(self, expr: &Expr<'s>) -> Rewritten<Expr<'s>> {
        match expr {
            // MiniJinja knows a recursive loop by this form.
            Expr::Call(call) if matches!(&call.expr, Expr::Var(name) if name.id == "loop") => self.operand(expr),
            _ => Ok(self.filter(expr, Action::Print, Some(self.expression(expr, Usage::Printed)?), [expr], Vec::new())),
        }
    }

    fn operand<'s>(self, expr: &Expr<'s>) -> Rewritten<Expr<'s>> {
        self.expression(expr, Usage::Operand)
    }

    /// What MiniJinja will take as true or false. Only a source that calls `raw()` needs the step.
    fn condition<'s>(self, expr: &Expr<'s>, usage: Usage) -> Rewritten<Expr<'s>> {
        let rewritten = self.expression(expr, usage)?;
        let may_be_raw = self.source.contains("raw");
        Ok(if may_be_raw {
            self.filter(expr, Action::Condition, Some(rewritten), [expr], Vec::new())
        } else {
            rewritten
        })
    }

    /// An operand that may be written between the fields or rows of CSV.
    fn separator<'s>(self, expr: &Expr<'s>) -> Rewritten<Expr<'s>> {
        if is_separator(expr) { self.step(expr, Action::Separator, &[expr]) } else { self.operand(expr) }
    }

    fn each<'s>(self, all: &[Expr<'s>], usage: Usage) -> Rewritten<Vec<Expr<'s>>> {
        all.iter().map(|expr| self.apart().expression(expr, usage)).collect()
    }

    /// For a part whose being missing would not make the whole missing, so that no `default` stands in for it.
    fn apart(self) -> Self {
        Self { absence: self.usual, ..self }
    }

    pub fn expression<'s>(mut self, expr: &Expr<'s>, usage: Usage) -> Rewritten<Expr<'s>> {
        self.depth += 1;
        if self.depth > LONGEST_CHAIN {
            return Err((expr.span(), format!("it chains more than {LONGEST_CHAIN} operators and filters")));
        }
        (self.check)(expr).map_err(|reason| (expr.span(), reason))?;
        match expr {
            Expr::BinOp(it) => self.binary(expr, it, usage),
            Expr::Filter(it) => self.filtered(expr, it, usage),
            _ => self.other(expr, usage),
        }
    }

    fn other<'s>(self, expr: &Expr<'s>, usage: Usage) -> Rewritten<Expr<'s>> {
        let member = |whole: &Expr<'s>, key: Expr<'s>| {
            Ok(self.filter(
                expr,
                Action::Filter("attr".into()),
                Some(self.operand(whole)?),
                [whole],
                vec![CallArg::Pos(key)],
            ))
        };
        Ok(match expr {
            Expr::Var(it) => copy!(Expr::Var(it) { id: it.id }),
            Expr::Const(_) if usage == Usage::Printed && is_separator(expr) => self.separator(expr)?,
            Expr::Const(it) => constant(expr, self.exact(it)?),
            Expr::UnaryOp(it) => match (&it.op, &it.expr) {
                (UnaryOpKind::Neg, inner) => self.step(expr, Action::Negate, &[inner])?,
                (UnaryOpKind::Not, Expr::BinOp(test)) if matches!(test.op, BinOpKind::In) => {
                    self.step(expr, Action::Compare(vec![Comparison::NotIn]), &[&test.left, &test.right])?
                }
                (UnaryOpKind::Not, inner) => {
                    copy!(Expr::UnaryOp(it) { op: UnaryOpKind::Not, expr: self.apart().condition(inner, Usage::Kept)? })
                }
            },
            Expr::Compare(it) => {
                let operands: Vec<_> = [&it.expr].into_iter().chain(it.ops.iter().map(|link| &link.expr)).collect();
                self.step(expr, Action::Compare(it.ops.iter().map(|link| comparison(link.op)).collect()), &operands)?
            }
            Expr::Slice(it) => {
                let none = constant(expr, ().into());
                let [start, stop, step] = [&it.start, &it.stop, &it.step].map(|it| it.as_ref().unwrap_or(&none));
                self.step(expr, Action::Slice, &[&it.expr, start, stop, step])?
            }
            Expr::IfExpr(it) => copy!(Expr::IfExpr(it) {
                test_expr: self.apart().condition(&it.test_expr, Usage::Kept)?,
                true_expr: self.expression(&it.true_expr, usage)?,
                false_expr: it.false_expr.as_ref().map(|it| self.expression(it, usage)).transpose()?,
            }),
            Expr::Test(it) => copy!(Expr::Test(it) {
                name: it.name,
                expr: self.apart().operand(&it.expr)?,
                args: self.apart().arguments(&it.args)?,
            }),
            Expr::GetAttr(it) if self.absence == Absence::Defaulted => {
                member(&it.expr, constant(expr, it.name.into()))?
            }
            Expr::GetAttr(it) => copy!(Expr::GetAttr(it) { name: it.name, expr: self.operand(&it.expr)? }),
            Expr::GetItem(it) => {
                // Only what costs nothing to evaluate twice is shown to the step as a table.
                let table = Some(&it.expr).filter(|whole| matches!(whole, Expr::Map(_) | Expr::Var(_)));
                let key =
                    self.step(expr, Action::Index, &Vec::from_iter([&it.subscript_expr].into_iter().chain(table)))?;
                match self.absence {
                    Absence::Defaulted => member(&it.expr, key)?,
                    _ => copy!(Expr::GetItem(it) { expr: self.operand(&it.expr)?, subscript_expr: key }),
                }
            }
            Expr::Call(it) => Expr::Call(self.call(it)?),
            Expr::List(it) => copy!(Expr::List(it) { items: self.each(&it.items, Usage::Kept)? }),
            Expr::Tuple(it) => copy!(Expr::Tuple(it) { items: self.each(&it.items, Usage::Kept)? }),
            Expr::Map(it) => copy!(Expr::Map(it) {
                keys: self.each(&it.keys, Usage::Operand)?,
                values: self.each(&it.values, Usage::Kept)?,
            }),
            Expr::BinOp(_) | Expr::Filter(_) => self.expression(expr, usage)?,
        })
    }

    fn binary<'s>(self, expr: &Expr<'s>, it: &Spanned<ast::BinOp<'s>>, usage: Usage) -> Rewritten<Expr<'s>> {
        let is_text = |side: &Expr| matches!(side, Expr::Const(it) if it.value.as_str().is_some());
        let calculate =
            |operator| Action::Calculate { operator, has_literal_text: is_text(&it.left) || is_text(&it.right) };
        let compare = |comparison| Action::Compare(vec![comparison]);
        let action = match it.op {
            BinOpKind::ScAnd | BinOpKind::ScOr => {
                let left = self.condition(&it.left, if usage == Usage::Printed { Usage::Kept } else { usage })?;
                return Ok(copy!(Expr::BinOp(it) { op: it.op, left, right: self.expression(&it.right, usage)? }));
            }
            BinOpKind::Mul if matches!(it.left, Expr::List(_)) => Action::RepeatList,
            BinOpKind::Add => calculate(Operator::Add),
            BinOpKind::Sub => calculate(Operator::Subtract),
            BinOpKind::Mul => calculate(Operator::Multiply),
            BinOpKind::Div => calculate(Operator::Divide),
            BinOpKind::FloorDiv => calculate(Operator::FloorDivide),
            BinOpKind::Rem => calculate(Operator::Remainder),
            BinOpKind::Pow => calculate(Operator::Power),
            BinOpKind::Concat => Action::Concatenate,
            BinOpKind::Eq => compare(Comparison::Equal),
            BinOpKind::Ne => compare(Comparison::Unequal),
            BinOpKind::Lt => compare(Comparison::Less),
            BinOpKind::Lte => compare(Comparison::AtMost),
            BinOpKind::Gt => compare(Comparison::Greater),
            BinOpKind::Gte => compare(Comparison::AtLeast),
            BinOpKind::In => compare(Comparison::In),
        };
        self.step(expr, action, &[&it.left, &it.right])
    }

    fn filtered<'s>(self, expr: &Expr<'s>, it: &ast::Filter<'s>, usage: Usage) -> Rewritten<Expr<'s>> {
        let (action, inner) = match it.name {
            "default" | "d" => (Action::Default(usage), Self { absence: Absence::Defaulted, ..self }),
            name => (Action::Filter(name.into()), self),
        };
        let input = it.expr.as_ref().map(|input| inner.operand(input)).transpose()?;
        let positional = it.args.iter().map_while(|it| if let CallArg::Pos(expr) = it { Some(expr) } else { None });
        let named = [it.expr.as_ref().unwrap_or(expr)].into_iter().chain(positional);
        let arguments = match (it.name, &it.args[..]) {
            ("join", [CallArg::Pos(separator)]) => vec![CallArg::Pos(self.separator(separator)?)],
            (_, arguments) => self.arguments(arguments)?,
        };
        Ok(self.filter(expr, action, input, named, arguments))
    }

    fn call<'s>(self, call: &Spanned<ast::Call<'s>>) -> Rewritten<Spanned<ast::Call<'s>>> {
        let apart = self.apart();
        Ok(Spanned::new(
            ast::Call { expr: apart.operand(&call.expr)?, args: apart.arguments(&call.args)? },
            call.span(),
        ))
    }

    fn arguments<'s>(self, arguments: &[CallArg<'s>]) -> Rewritten<Vec<CallArg<'s>>> {
        let argument = |argument: &CallArg<'s>| match argument {
            CallArg::Pos(expr) => self.operand(expr).map(CallArg::Pos),
            CallArg::Kwarg(name, expr) => self.operand(expr).map(|expr| CallArg::Kwarg(name, expr)),
            CallArg::PosSplat(expr) => self.operand(expr).map(CallArg::PosSplat),
            CallArg::KwargSplat(expr) => self.operand(expr).map(CallArg::KwargSplat),
        };
        arguments.iter().map(argument).collect()
    }

    fn step<'s>(self, whole: &Expr<'s>, action: Action, operands: &[&Expr<'s>]) -> Rewritten<Expr<'s>> {
        let first = self.operand(operands[0])?;
        let others = operands[1..].iter().map(|it| self.operand(it).map(CallArg::Pos)).collect::<Rewritten<_>>()?;
        Ok(self.filter(whole, action, Some(first), operands.iter().copied(), others))
    }

    fn filter<'s: 'n, 'n>(
        self,
        whole: &Expr<'s>,
        action: Action,
        input: Option<Expr<'s>>,
        named: impl IntoIterator<Item = &'n Expr<'s>>,
        mut args: Vec<CallArg<'s>>,
    ) -> Expr<'s> {
        let names = named.into_iter().map(|it| field(it).map_or("a value".into(), |it| format!("`{it}`"))).collect();
        args.insert(
            0,
            CallArg::Pos(constant(whole, Value::from_object(Step { action, absence: self.absence, names }))),
        );
        copy!(Expr::Filter(whole) { name: step::FILTER, expr: input, args })
    }

    /// The parser has made a float of a decimal, so its digits are read again.
    fn exact(self, constant: &Spanned<ast::Const>) -> Rewritten<Value> {
        let (value, span) = (&constant.value, constant.span());
        if !value.is_number() || value.is_integer() {
            return Ok(value.clone());
        }
        let digits = self.source.get(span.start_offset as usize..span.end_offset as usize).unwrap_or_default();
        Number::parse(&digits.replace('_', "")).map(Number::into_value).map_err(|reason| (span, reason))
    }
}

fn is_separator(expr: &Expr) -> bool {
    let separates = |character| CSV_SEPARATORS.contains(&character) || "\r\n".contains(character);
    matches!(expr, Expr::Const(it) if it.value.as_str().is_some_and(|text| !text.is_empty() && text.chars().all(separates)))
}

fn constant<'s>(place: &Expr, value: Value) -> Expr<'s> {
    copy!(Expr::Const(place) { value })
}

fn comparison(kind: CompareOpKind) -> Comparison {
    match kind {
        CompareOpKind::Eq => Comparison::Equal,
        CompareOpKind::Ne => Comparison::Unequal,
        CompareOpKind::Lt => Comparison::Less,
        CompareOpKind::Lte => Comparison::AtMost,
        CompareOpKind::Gt => Comparison::Greater,
        CompareOpKind::Gte => Comparison::AtLeast,
        CompareOpKind::In => Comparison::In,
        CompareOpKind::NotIn => Comparison::NotIn,
    }
}

/// The field that an expression reads, if that is all it does. Other text of the source may be a secret.
fn field(expr: &Expr) -> Option<String> {
    let literal = |expr: &Expr| match expr {
        Expr::Const(it) if it.value.as_str().is_some() => {
            Some(format!("'{}'", it.value).replace(char::is_control, " "))
        }
        Expr::Const(it) => Some(it.value.to_string()),
        _ => field(expr),
    };
    match expr {
        Expr::Var(it) => Some(it.id.into()),
        Expr::GetAttr(it) => Some(format!("{}.{}", field(&it.expr)?, it.name)),
        Expr::GetItem(it) => Some(format!("{}[{}]", field(&it.expr)?, literal(&it.subscript_expr)?)),
        Expr::Call(it) => match (field(&it.expr)?, &it.args[..]) {
            (name, [CallArg::Pos(path)]) if name == "raw" || name.ends_with("xml") || name.ends_with("_each") => {
                Some(format!("{name}({})", literal(path)?))
            }
            _ => None,
        },
        _ => None,
    }
}
