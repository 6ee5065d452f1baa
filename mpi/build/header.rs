//! The two C headers.

use crate::table::{Abi, Constant, Function, HANDLES, Table, prefixed};

const MPICH_TYPES: &str = "\
typedef long MPI_Aint;
typedef long long MPI_Count;
typedef long long MPI_Offset;
typedef int MPI_Fint;
#define MPI_AINT_FMT_DEC_SPEC \"%ld\"
#define MPI_AINT_FMT_HEX_SPEC \"%lx\"

typedef struct MPI_Status {
  int count_lo, count_hi_and_cancelled, MPI_SOURCE, MPI_TAG, MPI_ERROR;
} MPI_Status;
typedef struct {
  MPI_Fint count_lo, count_hi_and_cancelled, MPI_SOURCE, MPI_TAG, MPI_ERROR;
} MPI_F08_status;
extern MPI_Fint *MPI_F_STATUS_IGNORE, *MPI_F_STATUSES_IGNORE;
extern MPI_F08_status *MPI_F08_STATUS_IGNORE, *MPI_F08_STATUSES_IGNORE;

typedef struct ADIOI_FileD *MPI_File;
";

const MPICH_EXTRAS: &str = "\
typedef MPI_Comm_errhandler_function MPI_Comm_errhandler_fn;
typedef MPI_File_errhandler_function MPI_File_errhandler_fn;
typedef MPI_Win_errhandler_function MPI_Win_errhandler_fn;
typedef MPI_Session_errhandler_function MPI_Session_errhandler_fn;
extern MPI_Copy_function MPIR_Dup_fn;
";

const STANDARD_TYPES: &str = "\
typedef intptr_t MPI_Aint;
typedef int64_t MPI_Count;
typedef int64_t MPI_Offset;

typedef struct {
  int MPI_SOURCE, MPI_TAG, MPI_ERROR, MPI_internal[5];
} MPI_Status;

typedef struct MPI_ABI_File *MPI_File;
";

const TOOL_HANDLES: [&str; 6] =
    ["enum", "cvar_handle", "pvar_handle", "pvar_session", "event_registration", "event_instance"];

pub(crate) fn write(table: &Table, abi: Abi) -> String {
    let is_mpich = abi == Abi::Mpich;
    let mut lines = vec![match abi {
        Abi::Mpich => "/* MPI's C interface on Convoke, with MPICH's binary interface. */\n\
            #ifdef MPI_ABI\n#include \"mpi_abi.h\"\n#elif !defined(MPI_INCLUDED)\n#define MPI_INCLUDED"
            .into(),
        Abi::Standard => "/* MPI's C interface on Convoke, with the standard binary interface. */\n\
            #ifndef MPI_H_ABI\n#define MPI_H_ABI"
            .into(),
    }];
    lines.push(format!("#define CONVOKE_MPI_VERSION \"{}\"", env!("CARGO_PKG_VERSION")));
    lines.push("\n#include <stdint.h>\n\n#ifdef __cplusplus\nextern \"C\" {\n#endif\n".into());
    lines.push(if is_mpich { MPICH_TYPES } else { STANDARD_TYPES }.into());
    lines.extend(HANDLES.map(|name| match abi {
        Abi::Mpich => format!("typedef int MPI_{name};"),
        Abi::Standard => format!("typedef struct MPI_ABI_{name} *MPI_{name};"),
    }));
    lines.extend(TOOL_HANDLES.map(|name| match abi {
        Abi::Mpich => format!("typedef struct MPIR_T_{name}_s *MPI_T_{name};"),
        Abi::Standard => format!("typedef struct MPI_T_{name}_t *MPI_T_{name};"),
    }));
    // These constants have enumerations of their own.
    let enumerations = [("cb_safety", "T_CB_REQUIRE_"), ("source_order", "T_SOURCE_")];
    for (name, prefix) in enumerations {
        let members = (table.constants.iter().filter(|it| it.name.starts_with(prefix)))
            .filter_map(|it| Some(format!("  MPI_{} = {}", it.name, it.value(abi)?)));
        let members = members.collect::<Vec<_>>().join(",\n");
        lines.push(format!("typedef enum MPI_T_{name} {{\n{members}\n}} MPI_T_{name};"));
    }
    let is_declared = |function: &&Function| function.is_standard || is_mpich;
    lines.push(String::new());
    lines.extend(
        table.callbacks.iter().filter(is_declared).map(|it| declaration("typedef ", "", it)),
    );
    lines.push(if is_mpich { MPICH_EXTRAS } else { "" }.into());
    let is_plain = |it: &&Constant| !enumerations.iter().any(|(_, own)| it.name.starts_with(own));
    lines.extend(table.constants.iter().filter(is_plain).filter_map(|it| definition(it, abi)));
    for prefix in ["", "P"] {
        lines.push(String::new());
        lines.extend(
            table.functions.iter().filter(is_declared).map(|it| declaration("", prefix, it)),
        );
    }
    lines.push("\n#ifdef __cplusplus\n}\n#endif\n#endif\n".into());
    lines.join("\n")
}

fn definition(constant: &Constant, abi: Abi) -> Option<String> {
    let (name, kind, value) = (prefixed(&constant.name), &constant.kind, constant.value(abi)?);
    Some(match (&**kind, value) {
        (_, "extern") => format!("extern {kind} const {name};"),
        ("int" | "errors", _) if value.starts_with('-') => format!("#define {name} ({value})"),
        ("int" | "errors", _) => format!("#define {name} {value}"),
        _ => format!("#define {name} (({kind}){value})"),
    })
}

fn declaration(keyword: &str, prefix: &str, function: &Function) -> String {
    let mut parameters: Vec<_> =
        function.parameters.iter().map(|(name, kind)| declarator(kind, name)).collect();
    parameters.extend(function.is_variadic.then(|| "...".into()));
    let parameters = if parameters.is_empty() { "void".into() } else { parameters.join(", ") };
    let name = format!("{prefix}{}({parameters})", function.name);
    format!("{keyword}{};", declarator(function.returns.as_deref().unwrap_or("int"), &name))
}

fn declarator(kind: &str, name: &str) -> String {
    let (constant, kind) = kind.strip_prefix('&').map_or(("", kind), |kind| ("const ", kind));
    let (base, rest) = kind.split_at(kind.find(['*', '[']).unwrap_or(kind.len()));
    let base = if base.starts_with(char::is_uppercase) { prefixed(base) } else { base.into() };
    match rest.starts_with('[') {
        true => format!("{constant}{base} {name}{rest}"),
        false => format!("{constant}{base} {rest}{name}"),
    }
}
