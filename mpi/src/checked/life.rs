//! When MPI may be called, and by which threads.

use std::fs;

use convoke_runtime::check_protocol::Action;

use super::proxy::{give_up, report_fault, together};
use super::{Call, Model, collectives, messages, objects, requests};
use crate::abi::*;
use crate::error::Result;
use crate::{comm, rank};

/// The beginnings of the functions that any thread may call at any time.
const ALWAYS_ALLOWED: [&str; 13] = [
    "Initialized",
    "Finalized",
    "Get_version",
    "Get_library_version",
    "Info_",
    "Errhandler_free",
    "Error_",
    "Add_error_",
    "Remove_error_",
    "Abi_",
    "Session_",
    "Pcontrol",
    "Abort",
];

/// The functions that have no model.
const UNCHECKABLE: [&str; 4] =
    ["Session_init", "Psend_init", "Precv_init", "Intercomm_create_from_groups"];

/// Ends the run unless the call may be made now.
pub(super) fn admit(call: &Call<'_>) {
    if UNCHECKABLE.contains(&call.name) {
        give_up(call, "the checker has no model of this function");
    } else if ALWAYS_ALLOWED.iter().any(|start| call.name.starts_with(start)) {
        return;
    } else if rank::is_finalised() {
        report_fault(call, "MPI_Finalize has been called");
    }
    let Ok(&(main, level)) = rank::initialised() else {
        if !call.name.starts_with("Init") {
            report_fault(call, "MPI_Init has not been called");
        }
        return;
    };
    let is_for_any_thread = matches!(call.name, "Is_thread_main" | "Query_thread");
    if level <= THREAD_FUNNELED && main != std::thread::current().id() && !is_for_any_thread {
        report_fault(
            call,
            "at this level of threads, only the one that has initialised MPI may call it",
        );
    } else if level == THREAD_MULTIPLE && programs_threads() > 1 {
        give_up(call, "the program has threads under MPI_THREAD_MULTIPLE");
    }
    // With MPICH's interface, `MPI_STATUS_IGNORE` is not null.
    let has_requests = call.find("count").or(call.find("incount")) != Some(0);
    let status = call.find("status").or(call.find("statuses").filter(|_| has_requests));
    if status == Some(0) && STATUS_IGNORE != 0 && !call.name.starts_with("File_") {
        report_fault(call, "the status is null, which is not MPI_STATUS_IGNORE");
    }
}

fn programs_threads() -> usize {
    let threads = fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    let names = threads.filter_map(|thread| fs::read(thread.path().join("comm")).ok());
    names.filter(|name| !name.starts_with(b"convoke")).count()
}

pub(super) fn model(name: &str) -> Option<Model> {
    match name {
        "Init" | "Init_thread" => Some(init),
        "Finalize" => Some(finalize),
        _ => None,
    }
}

fn init(call: &Call<'_>) -> Result<()> {
    if rank::initialised().is_ok() {
        call.real();
        return Ok(());
    }
    objects::name_predefined();
    let joining = collectives::among(objects::scope(COMM_WORLD), "MPI_Init");
    collectives::perform(call, vec![joining])
}

fn finalize(call: &Call<'_>) -> Result<()> {
    // Their callbacks may still communicate, and free what is left.
    comm::delete_predefined_attributes()?;
    requests::check_none_is_left(call);
    messages::check_none_is_left(call);
    objects::check_none_is_left(call);
    let leaving = collectives::among(objects::scope(COMM_WORLD), call.function);
    together(call, Action::Finalize(leaving), || call.real());
    Ok(())
}
