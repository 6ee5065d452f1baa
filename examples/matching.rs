//! An algorithm of your own: Hoepman's matching, which pairs neighbours over heavy links.
//!
//! Usage: `matching`
//!
//! The one node is proved on a small graph, simulated on a large one, and run between ranks.

use std::error::Error;

use convoke::graph::{Graph, Id, Neighbour, Node, Port, Site, Slot};
use convoke_mem::graph::{Network, Snapshot, Trial};

/// A node proposes to its heaviest neighbour that has not said no. Two that propose to each other
/// are a pair, and say no to the rest. So each link carries one message each way.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Matching {
    partner: Option<Id>,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Link {
    told: bool,
    heard: Option<bool>,
}

impl Matching {
    fn act(&mut self, site: &mut Site<'_, Self>) {
        // Ports go from the lightest link to the heaviest.
        let best = site.ports().filter(|&port| site.link(port).heard != Some(false)).last();
        if let Some(port) = best.filter(|&port| site.link(port).heard == Some(true)) {
            self.partner = Some(site.neighbour(port).id);
        }
        for port in site.ports() {
            let is_settled = self.partner.is_some() || Some(port) >= best;
            if is_settled && !std::mem::replace(&mut site.link(port).told, true) {
                site.send(port, Some(port) == best);
            }
        }
        if site.ports().all(|port| site.link(port).heard.is_some()) {
            site.halt();
        }
    }
}

impl Node for Matching {
    const NAME: &str = "matching";
    /// Whether it is a proposal.
    type Message = bool;
    type Link = Link;

    fn start(&mut self, site: &mut Site<'_, Self>) {
        self.act(site);
    }

    fn receive(&mut self, site: &mut Site<'_, Self>, from: Port, proposes: bool) {
        site.link(from).heard = Some(proposes);
        self.act(site);
    }
}

/// Partners agree, and no two neighbours are both single. The ids count from 0.
fn judge(end: &Snapshot<'_, Matching>) -> Result<(), String> {
    let partner = |id: Id| end.members[id.0 as usize].node.partner;
    let wrong = end.members.iter().find(|member| match member.node.partner {
        Some(other) => partner(other) != Some(member.id),
        None => member.neighbours.iter().any(|neighbour| partner(neighbour.id).is_none()),
    });
    wrong.map_or(Ok(()), |member| Err(format!("node {} is badly matched", member.id)))
}

fn weight(a: u64, b: u64) -> u64 {
    1 + (a + b) * 7 % 5
}

/// Each node is linked to the next two.
fn band(nodes: u64) -> Result<Network, Box<dyn Error>> {
    let pairs = (0..nodes).flat_map(|a| (a + 1..nodes).take(2).map(move |b| (a, b, weight(a, b))));
    Ok(Network::new(0..nodes, pairs)?)
}

fn main() -> Result<(), Box<dyn Error>> {
    let proof = Trial::new(&band(6)?).explore(|_| Matching::default(), judge)?;
    println!("6 nodes: proved, in {} states", proof.states);

    let network = band(10_000)?;
    let run = Trial::new(&network).seed(1).simulate(|_| Matching::default())?;
    judge(&run.snapshot())?;
    println!("10000 nodes: simulated, in {} messages", run.costs.messages);

    Ok(convoke::Job::new().threads(4).run(async |world| {
        let me = Id::from(world.rank());
        let near = world.ranks().map(Id::from).filter(|other| other.0.abs_diff(me.0) <= 2);
        let mut neighbours: Vec<_> =
            near.map(|id| Neighbour::weighted(id, weight(me.0, id.0))).collect();
        let graph = Graph::new(world, &mut neighbours).await?;
        let mut slots = vec![Slot::new(); graph.neighbours().len()];
        let node = graph.run(Matching::default(), &mut slots).await?;
        println!("rank {me} is paired with {:?}", node.partner);
        Ok::<_, convoke::Error>(())
    })?)
}
