//! The Rust side of one binary interface.

use crate::table::{Abi, Constant, Form, Function, HANDLES, Table, prefixed};

pub(crate) fn constants(table: &Table, abi: Abi) -> String {
    let definition = |constant: &Constant| {
        let value = constant.value(abi).filter(|value| !value.starts_with(char::is_alphabetic))?;
        let (kind, value) = match constant.kind.trim_start_matches("MPI_") {
            "int" | "errors" => ("i32", value.into()),
            "Offset" => ("i64", value.into()),
            kind if HANDLES.contains(&kind) || kind == "File" => {
                ("Handle", format!("Handle::of({value})"))
            }
            _ => ("usize", format!("({value}_isize).cast_unsigned()")),
        };
        let guard = if constant.name.starts_with(char::is_numeric) { "_" } else { "" };
        Some(format!("pub(crate) const {guard}{}: {kind} = {value};\n", constant.name))
    };
    let mut text: String = table.constants.iter().filter_map(definition).collect();
    let errors = table.constants.iter().filter(|constant| constant.kind == "errors");
    let errors: String =
        errors.map(|it| format!("({}, {:?}),", it.name, prefixed(&it.name))).collect();
    text += &format!("pub(crate) const ERROR_NAMES: &[(i32, &str)] = &[{errors}];\n");
    text
}

pub(crate) fn functions(table: &Table) -> String {
    table.functions.iter().map(export).collect()
}

/// These are first tried as the function of that name in `collective/fast_path.rs`.
const FAST_PATHS: [&str; 6] =
    ["MPI_Barrier", "MPI_Bcast", "MPI_Allgather", "MPI_Alltoall", "MPI_Reduce", "MPI_Allreduce"];

/// The function and its `PMPI_` twin.
fn export(function: &Function) -> String {
    let Function { name, parameters, returns, .. } = function;
    let typed: Vec<_> =
        parameters.iter().map(|(name, kind)| format!("r#{name}: {}", rust_type(kind))).collect();
    let (typed, names) = (typed.join(", "), list(parameters));
    let returned = rust_type(returns.as_deref().unwrap_or("int"));
    // A program that defines the one must still reach ours through the other, so neither calls a symbol.
    let own = name.to_lowercase();
    let mut text = String::new();
    let body = match (&function.body, returns) {
        (Some((path, _)), Some(_)) => format!("crate::{path}({names})"),
        // The standard gives these no error handler, and they may come before `MPI_Init`.
        (None, _) if name.starts_with("MPI_T_") => "crate::abi::ERR_UNSUPPORTED_OPERATION".into(),
        _ => {
            let checked = checked(function, &format!("unsafe {{ {own}({names}) }}"));
            text += &format!(
                "#[cold] #[inline(never)] unsafe extern \"C-unwind\" fn checked_{own}({typed}) -> i32 {{ {checked} }}\n"
            );
            let guarded = guarded(function);
            format!(
                "if checked::intercepts() {{ return unsafe {{ checked_{own}({names}) }}; }} {guarded}"
            )
        }
    };
    text += &format!(
        "#[inline(never)] unsafe extern \"C-unwind\" fn {own}({typed}) -> {returned} {{ {body} }}\n"
    );
    for prefix in ["", "P"] {
        text += &format!(
            "#[unsafe(no_mangle)] unsafe extern \"C-unwind\" fn {prefix}{name}({typed}) -> {returned} {{ unsafe {{ {own}({names}) }} }}\n"
        );
    }
    text
}

fn list(parameters: &[(String, String)]) -> String {
    parameters.iter().map(|(name, _)| format!("r#{name}, ")).collect()
}

/// The place of the parameter whose handler gets its errors, and the expression for that.
fn subject(Function { name, parameters, .. }: &Function) -> (Option<usize>, String) {
    // Its errors go to the handler of the first such object that it is given, or that it frees.
    let frees = ["free", "disconnect", "close", "finalize"].iter().any(|verb| name.ends_with(verb));
    let is_of_files =
        name.starts_with("MPI_File_") && !name.contains("create") || name.contains("_datarep");
    let owners: &[_] = if is_of_files { &["File"] } else { &["Comm", "Session", "Win"] };
    let subject = parameters.iter().position(|(_, kind)| {
        owners.contains(&if frees { kind.trim_end_matches('*') } else { kind })
    });
    let otherwise =
        if is_of_files { "Subject::File(crate::abi::FILE_NULL)" } else { "Subject::None" };
    let handler = subject.map_or(otherwise.into(), |at| {
        let (name, kind) = &parameters[at];
        format!("Subject::{}(unsafe {{ handle_at(r#{name}) }})", kind.trim_end_matches('*'))
    });
    (subject, handler)
}

/// Converts the `parameters`. An invalid `subject` is the first thing to be told of.
fn conversions(parameters: &[(String, String)], subject: Option<usize>) -> String {
    let order = subject.into_iter().chain((0..parameters.len()).filter(|&at| Some(at) != subject));
    order
        .map(|at| format!("let r#{0} = unsafe {{ FromC::from_c(r#{0}) }}?; ", parameters[at].0))
        .collect()
}

/// Its body under `convoke check`, which may make the `real` call.
fn checked(function: &Function, real: &str) -> String {
    let (Function { name, parameters, body, .. }, (subject, handler)) =
        (function, subject(function));
    let described: Vec<_> =
        parameters.iter().map(|(name, kind)| format!("{name}:{kind}")).collect();
    let words: String = parameters.iter().map(|(name, _)| format!("r#{name}.word(), ")).collect();
    let plan = body.as_ref().filter(|(path, _)| path.starts_with("collective"));
    let plan = plan.map_or("None".into(), |(path, count)| {
        let own = &parameters[..*count];
        let conversions = types_of_nothing(own) + &conversions(own, subject);
        format!("Some(&|| {{ {conversions} crate::{path}({}) }})", list(own))
    });
    let described = described.join(" ");
    format!(
        "intercept(&Call::new({name:?}, {described:?}, &[{words}], &|| {real}, {plan}), &|| {handler})"
    )
}

fn guarded(function: &Function) -> String {
    let (Function { name, parameters, body, form, .. }, (subject, handler)) =
        (function, subject(function));
    let work = body.as_ref().map_or("Err(Error::absent())".into(), |(path, count)| {
        let conversions = conversions(parameters, subject);
        let (call, rest) = (
            format!("crate::{path}({})", list(&parameters[..*count])),
            list(&parameters[*count..]),
        );
        let for_nothing =
            if path.starts_with("datatype") { String::new() } else { types_of_nothing(parameters) };
        for_nothing
            + &conversions
            + &match form {
                Form::Plain => call,
                Form::Blocking if FAST_PATHS.contains(&&**name) => {
                    let fast_path = format!(
                        "crate::collective::fast_path::{}",
                        name["MPI_".len()..].to_lowercase()
                    );
                    let others = list(&parameters[..count - 1]);
                    format!(
                        "{fast_path}({others} &r#comm).unwrap_or_else(move || Plan::run({call}?))"
                    )
                }
                Form::Blocking => format!("Plan::run({call}?)"),
                Form::Nonblocking => format!("Plan::start({call}?, {rest})"),
                Form::Persistent if parameters.len() == count + 1 => {
                    format!("Plan::keep({call}?, {rest})")
                }
                Form::Persistent => format!("Plan::keep_with_hints({call}?, {rest})"),
            }
    });
    format!("guard({name:?}, || {handler}, || {{ {work} }})")
}

/// Other MPIs take `MPI_DATATYPE_NULL` with a count of 0, and programs rely on that.
fn types_of_nothing(parameters: &[(String, String)]) -> String {
    let is_counted = |pair: &&[(String, String)]| {
        pair[0].0.ends_with("count") && !pair[0].1.ends_with('*') && pair[1].1 == "Datatype"
    };
    let line = |pair: &[(String, String)]| {
        format!(
            "let r#{1} = if r#{0} == 0 && r#{1} == DATATYPE_NULL {{ BYTE }} else {{ r#{1} }}; ",
            pair[0].0, pair[1].0
        )
    };
    parameters.windows(2).filter(is_counted).map(line).collect()
}

fn rust_type(kind: &str) -> String {
    let kind = kind.trim_start_matches('&');
    if let Some(target) = kind.strip_suffix('*') {
        let is_opaque =
            target == "void" || target.contains("_function") && !target.starts_with("User");
        return format!("*mut {}", if is_opaque { "c_void".into() } else { rust_type(target) });
    }
    match kind {
        "int" | "Fint" | "T_cb_safety" | "T_source_order" => "i32",
        "int[][3]" => "*mut i32",
        "Aint" => "isize",
        "Count" | "Offset" => "i64",
        "double" => "f64",
        "char" => "c_char",
        "Status" | "F08_status" => "Status",
        "User_function" => "Operator<i32>",
        "User_function_c" => "Operator<i64>",
        "File" => "FileHandle",
        _ if HANDLES.contains(&kind) => "Handle",
        _ if kind.starts_with("T_") => "usize",
        _ => panic!("no type is called {kind}"),
    }
    .into()
}
