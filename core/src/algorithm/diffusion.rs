//! Dijkstra and Scholten's way to find the end of a computation that spreads from a root.
//!
//! Every message of the computation is answered at once, so that a link never carries more than one.
//! If it set an idle node to work, the answer says so, and that node reports later, when all that it
//! caused has died down. The root then sends a last message along every link.

use crate::graph::{Node, Port, Site};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Diffusion {
    role: Role,
    /// Our messages whose work is not known to be over.
    open: u32,
    stops: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
enum Role {
    #[default]
    Idle,
    Root,
    /// It owes this port a report.
    Engaged(Port),
    Stopping,
}

impl Diffusion {
    pub(super) fn lead(&mut self) {
        self.role = Role::Root;
    }

    pub(super) fn count_sent(&mut self) {
        self.open = self.open.saturating_add(1);
    }

    /// An answer has come that engages nobody, or a report.
    pub(super) fn count_over(&mut self) {
        self.open = self.open.saturating_sub(1);
    }

    /// Call it after acting on a message. Returns whether the answer promises a report.
    pub(super) fn engage(&mut self, from: Port) -> bool {
        let engages = self.role == Role::Idle && self.open > 0;
        if engages {
            self.role = Role::Engaged(from);
        }
        engages
    }

    /// Call it last in each event. If all is over here it sends `report`, or at the root `stop`.
    pub(super) fn settle<N: Node>(
        &mut self,
        site: &mut Site<'_, N>,
        report: N::Message,
        stop: N::Message,
    ) {
        match self.role {
            _ if self.open > 0 => {}
            Role::Engaged(port) => {
                self.role = Role::Idle;
                site.send(port, report);
            }
            Role::Root => self.spread_stop(site, stop),
            Role::Idle | Role::Stopping => {}
        }
    }

    /// A neighbour's `stop` has come.
    pub(super) fn stop<N: Node>(&mut self, site: &mut Site<'_, N>, stop: N::Message) {
        self.stops += 1;
        self.spread_stop(site, stop);
    }

    fn spread_stop<N: Node>(&mut self, site: &mut Site<'_, N>, stop: N::Message) {
        if core::mem::replace(&mut self.role, Role::Stopping) != Role::Stopping {
            site.send_all(stop);
        }
        if self.stops == site.degree() {
            site.halt();
        }
    }
}
