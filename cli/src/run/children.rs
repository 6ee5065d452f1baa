//! Ranks that are the supervisor's own children.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::{self, ErrorKind, IsTerminal};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};

use anyhow::{Context, Result};
use convoke::{Rank, variables};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, wait};
use tokio::net::unix::pipe::Receiver;
use tokio::signal::unix::{self, SignalKind, signal};

use super::output::{Output, Stream};
use super::plan::{Plan, Program};
use super::ranks::{Ending, Exit, files_for};
use super::stats::Reports;
use super::{Arguments, descendants, exit_code};

pub(super) struct Children {
    plan: Plan,
    /// For each of its programs.
    commands: Vec<Command>,
    size: u32,
    running: HashMap<Pid, Rank>,
    stopped: Vec<Pid>,
    sigchld: unix::Signal,
}

impl Children {
    /// They join the launcher's process `group`, so that rank 0 may read from the terminal.
    pub(super) fn new(
        arguments: &Arguments,
        plan: Plan,
        env: Vec<(OsString, OsString)>,
        group: Pid,
    ) -> Result<Self> {
        if let Some(folder) = &arguments.environment.workdir {
            std::fs::create_dir_all(folder).with_context(|| format!("cannot make {folder:?}"))?;
        }
        let command = |program: &Program| {
            let mut command = Command::new(&program.command[0]);
            command.args(&program.command[1..]).stdout(Stdio::piped()).stderr(Stdio::piped());
            let variables = arguments.environment.env.iter().chain(&env).chain(&program.env);
            command.process_group(group.as_raw_pid()).envs(variables.cloned());
            if let Some(folder) =
                program.workdir.as_ref().or(arguments.environment.workdir.as_ref())
            {
                command.current_dir(folder);
            }
            command
        };
        let commands = plan.programs.iter().map(command).collect();
        let (running, stopped, sigchld) =
            (HashMap::new(), Vec::new(), signal(SignalKind::child())?);
        Ok(Self { plan, commands, size: arguments.size(), running, stopped, sigchld })
    }

    pub(super) fn start(
        &mut self,
        rank: Rank,
        (vote_file, reports): (&Path, Option<&Reports>),
        output: &mut Output,
    ) -> Result<(), Ending> {
        let command = &mut self.commands[self.plan.program(rank)];
        command.env(variables::VOTE_FILE, vote_file);
        match reports {
            Some(reports) => command.env(variables::STATS, reports.file(rank)),
            // This launcher may itself be a rank of another job.
            None => command.env_remove(variables::STATS),
        };
        self.spawn(rank, output).map_err(|error| self.cannot_start(rank, &error))
    }

    #[allow(clippy::zombie_processes, reason = "`reap` waits for every child, orphans too")]
    fn spawn(&mut self, rank: Rank, output: &mut Output) -> io::Result<()> {
        let input = if rank == Rank(0) { Stdio::inherit() } else { Stdio::null() };
        let command = &mut self.commands[self.plan.program(rank)];
        let mut child = command.env(variables::RANK, rank.to_string()).stdin(input).spawn()?;
        self.running.insert(Pid::from_child(&child), rank);
        let prompts = rank == Rank(0) && io::stdin().is_terminal() && io::stdout().is_terminal();
        let pipes = [
            (Stream::Out, child.stdout.take().map(Into::into)),
            (Stream::Error, child.stderr.take().map(Into::into)),
        ];
        for (stream, pipe) in pipes {
            output.forward(
                rank,
                stream,
                Receiver::from_owned_fd(pipe.ok_or(ErrorKind::BrokenPipe)?)?,
                prompts,
            );
        }
        Ok(())
    }

    fn cannot_start(&self, rank: Rank, error: &io::Error) -> Ending {
        let (command, size) = (&self.commands[self.plan.program(rank)], self.size);
        let program = command.get_program();
        let is_file = command.get_current_dir().unwrap_or(Path::new("")).join(program).is_file();
        let not_found = error.kind() == ErrorKind::NotFound;
        let advice = if Errno::from_io_error(error) == Some(Errno::MFILE) {
            format!("; {size} ranks need `ulimit -n` to be {}", files_for(size))
        } else if not_found && is_file && program.as_bytes().contains(&b'/') {
            "; the file exists, so its interpreter is missing, or its #! line ends in CRLF".into()
        } else if not_found && !program.as_bytes().contains(&b'/') && Path::new(program).is_file() {
            format!("; the one in this directory is {:?}", Path::new(".").join(program))
        } else {
            String::new()
        };
        let reason = format!("cannot start {program:?} as rank {rank}: {error}{advice}");
        Ending::Failure { code: if not_found { 127 } else { 126 }, reason }
    }

    /// Collects the children that have ended, as far as the first that is a rank.
    pub(super) fn reap(&mut self) -> Option<Exit> {
        let changes = WaitOptions::NOHANG | WaitOptions::UNTRACED | WaitOptions::CONTINUED;
        while let Ok(Some((pid, status))) = wait(changes) {
            self.stopped.retain(|&stopped| stopped != pid);
            if status.stopped() || status.continued() {
                self.stopped.extend(status.stopped().then_some(pid));
            } else if let Some(rank) = self.running.remove(&pid) {
                let status = ExitStatus::from_raw(status.as_raw());
                let mut how = status.to_string();
                if let Some(other) = self.stopped.iter().find_map(|pid| self.running.get(pid)) {
                    how += &format!(
                        ", while rank {other} was stopped: for a debugger, give --liveness off"
                    );
                }
                return Some(Exit { rank, code: exit_code(status), how });
            }
        }
        None
    }

    /// The lowest rank that has not ended, if all of those are stopped.
    pub(super) fn stopped_remainder(&self) -> Option<Rank> {
        let are_stopped = self.running.keys().all(|pid| self.stopped.contains(pid));
        are_stopped.then(|| self.running.values().copied().min())?
    }

    pub(super) async fn changed(&mut self) {
        self.sigchld.recv().await;
    }

    pub(super) fn signal(&self, signal: Signal) {
        for &pid in self.running.keys() {
            // One that we may not signal is passed over by SIGKILL too.
            let _ = kill_process(pid, signal);
        }
    }

    pub(super) fn kill(&self) {
        descendants::kill(self.running.keys().copied());
    }
}
