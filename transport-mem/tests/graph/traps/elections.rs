use std::time::Duration;

use convoke_core::algorithm::{FloodMax, Heal, Hs};
use convoke_core::graph::{Id, Node, Port, Shape, Site};
use convoke_mem::graph::{Event, Fault, Mishap, Trial};

use crate::{PAIR, PATH, TRIANGLE, each, explore, fault, network, ring};

/// Hirschberg–Sinclair with messages of three numbers: id, hops to go, and whether it is a reply.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct UsualHs {
    /// The leader's word goes one way round, and nodes halt on it. If not, it goes both ways.
    one_marker: bool,
    /// The id 0 stands for that word. If not, 0 hops do.
    zero_marks: bool,
    /// A probe is told from its twin by the port that its reply comes through.
    counts_ports: bool,
    phase: u32,
    back: [bool; 2],
    stops: u32,
    stopping: bool,
    elected: bool,
}

impl UsualHs {
    fn both_ways(site: &mut Site<'_, Self>, message: (u64, u64, bool)) {
        [0, 1].into_iter().for_each(|side| site.send(Port(side % site.degree()), message));
    }
}

impl Node for UsualHs {
    const NAME: &str = "usual hs";
    const NETWORK: Shape = Shape::Ring;
    type Message = (u64, u64, bool);
    type Link = ();

    fn start(&mut self, site: &mut Site<'_, Self>) {
        self.back = [false; 2];
        Self::both_ways(site, (site.id().0, 1 << self.phase, false));
    }

    fn receive(&mut self, site: &mut Site<'_, Self>, from: Port, message: Self::Message) {
        let (me, onward) = (site.id().0, Port((from.0 + 1) % site.degree()));
        match message {
            (id, hops, _) if hops == 0 || id == 0 && self.zero_marks => {
                (self.stops, self.stopping) = (self.stops + 1, true);
                if !self.elected {
                    site.send(onward, message);
                }
                if self.one_marker || self.stops == 2 {
                    site.halt();
                }
            }
            _ if self.stopping => {}
            (id, _, false) if id < me => {}
            (id, _, false) if id == me => {
                (self.elected, self.stopping) = (true, true);
                match self.one_marker {
                    true => site.send(Port(0), (0, 0, false)),
                    false => Self::both_ways(site, (0, 0, false)),
                }
            }
            (id, 1, false) => site.send(from, (id, 1, true)),
            (id, hops, false) => site.send(onward, (id, hops - 1, false)),
            (id, _, true) if id != me => site.send(onward, message),
            _ => {
                self.back[if self.counts_ports { from.index() } else { self.back[0].into() }] =
                    true;
                if self.back == [true; 2] {
                    self.phase += 1;
                    self.start(site);
                }
            }
        }
    }
}

/// Gives the fault of `usual`, and shows that it is the only one.
#[track_caller]
fn hs(ids: &[u64], usual: UsualHs) -> Fault {
    let (ring, highest) = (ring(ids), ids.iter().copied().max().map(Id));
    explore(&ring, |_| Hs::new(), |_, node| node.leader() == highest).unwrap();
    let try_it = |node: UsualHs| {
        explore(&ring, |_| node.clone(), |id, n| n.elected == (Some(id) == highest))
    };
    try_it(UsualHs::default()).unwrap();
    fault(try_it(usual))
}

#[test]
fn hs_with_one_marker_leaves_a_probe_in_flight() {
    let fault = hs(&[1, 3, 2, 4], UsualHs { one_marker: true, ..UsualHs::default() });
    assert!(matches!(fault, Fault::Undelivered { .. }), "{fault}");
}

#[test]
fn hs_must_not_take_id_0_for_the_marker() {
    let usual = UsualHs { zero_marks: true, ..UsualHs::default() };
    assert!(matches!(hs(&[0, 1], usual), Fault::Wrong(_) | Fault::Undelivered { .. }));
}

#[test]
fn hs_must_not_count_on_two_neighbours() {
    assert_eq!(
        hs(&[1, 2], UsualHs { counts_ports: true, ..UsualHs::default() }),
        Fault::Stuck(Id(1))
    );
    for id in [0, 7] {
        let alone = explore(&ring(&[id]), |_| Hs::new(), |id, node| node.leader() == Some(id));
        assert_eq!(alone.unwrap().messages, 4..=4);
    }
}

#[test]
fn a_phase_of_hs_can_send_more_than_4n_messages() {
    let (ring, mut phases) = (ring(&[9, 1, 2, 3, 4, 10, 5, 6, 7, 8]), [0; 5]);
    // A probe that its own node sends has 2ᵏ hops before it, and all that follows is of phase k.
    let mut phase_of = [0; 11];
    let count = |_, event: Event<&<Hs as Node>::Message>| {
        let Event::Delivery { from, message, .. } = event else { return };
        let text = format!("{message:?}");
        let numbers = text.split(|c: char| !c.is_ascii_digit()).filter_map(|n| n.parse().ok());
        let numbers: Vec<usize> = numbers.collect();
        if text.starts_with("Probe") && numbers[0] as u64 == from.0 {
            phase_of[numbers[0]] = numbers[1].ilog2() as usize;
        }
        phases[phase_of[numbers[0]]] += usize::from(!text.starts_with("Stop"));
    };
    Trial::new(&ring).lock_step(true).trace(|_| Hs::new(), count).unwrap();
    assert_eq!(phases.iter().max(), Some(&42), "{phases:?}");
}

/// It counts rounds by itself, and does not wait for its neighbours.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Hasty(Id);

impl Node for Hasty {
    const NAME: &str = "usual floodmax-opt";
    type Message = Id;
    type Link = ();

    fn start(&mut self, site: &mut Site<'_, Self>) {
        site.send_all(self.0);
        site.set_timer(Duration::from_secs(1));
    }

    fn receive(&mut self, _: &mut Site<'_, Self>, _: Port, id: Id) {
        self.0 = self.0.max(id);
    }

    fn tick(&mut self, site: &mut Site<'_, Self>) {
        site.halt();
    }
}

#[test]
fn floodmax_opt_without_real_rounds_elects_both_of_two() {
    let pair = network(PAIR);
    // A simulation misses it: there, no message is slower than the timer.
    Trial::new(&pair).simulate(Hasty).unwrap();
    let failure = explore(&pair, Hasty, |_, node| node.0 == Id(1)).unwrap_err();
    // Neither has heard of the other.
    assert_eq!(failure.path, ["0: the timer runs out", "1: the timer runs out"]);
    explore(&pair, |_| FloodMax::optimised(1), |_, node| node.leader() == Some(Id(1))).unwrap();
}

#[test]
fn without_a_greatest_distance_a_dead_leaders_id_goes_round_for_ever() {
    let (edges, period) = ([TRIANGLE, &[(2, 3)]].concat(), Duration::from_millis(50));
    let network = network(&edges);
    let trial = Trial::new(&network).mishap(Mishap::Crash(Id(3))).max_memory(50 << 20);
    let judge = |end: &convoke_mem::graph::Snapshot<'_, Heal>| {
        let leader = Some(Id(3 - end.mishaps.len() as u64));
        each(|id, node: &Heal| id == Id(3) || node.leader() == leader)(end)
    };
    let proof = trial.explore(|_| Heal::new(period, 4), judge).unwrap();
    assert!(proof.periods <= 2 * 4 + 4);

    // It lives as long as the bound lets it, and with none there is no end of states.
    assert!(trial.explore(|_| Heal::new(period, 40), judge).unwrap().periods > 35);
    assert_eq!(fault(trial.explore(|_| Heal::new(period, usize::MAX), judge)), Fault::TooLarge);
}

/// It keeps the highest id that it has ever heard.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Faithful(Id);

impl Node for Faithful {
    const NAME: &str = "usual heal";
    const HALTS: bool = false;
    type Message = Id;
    type Link = ();

    fn start(&mut self, site: &mut Site<'_, Self>) {
        site.send_all(self.0);
        site.set_timer(Duration::from_millis(50));
    }

    fn tick(&mut self, site: &mut Site<'_, Self>) {
        self.start(site);
    }

    fn receive(&mut self, _: &mut Site<'_, Self>, _: Port, id: Id) {
        self.0 = self.0.max(id);
    }

    fn link_lost(&mut self, site: &mut Site<'_, Self>, _: Port) {
        self.0 = site.id();
    }
}

#[test]
fn forgetting_a_dead_leader_is_not_enough_while_others_remember_it() {
    let judge = |end: &convoke_mem::graph::Snapshot<'_, Faithful>| {
        each(|id, node: &Faithful| id == Id(2) || node.0 == Id(2 - end.mishaps.len() as u64))(end)
    };
    let path = network(PATH);
    Trial::new(&path).explore(Faithful, judge).unwrap();
    let fault = fault(Trial::new(&path).mishap(Mishap::Crash(Id(2))).explore(Faithful, judge));
    assert!(matches!(fault, Fault::Unsettled(_)), "{fault}");
}
