//! Takes turns between contenders, so that a change in the machine's speed hits them all alike.

use std::time::Duration;

#[derive(Clone, Copy)]
pub struct Effort {
    pub rounds: usize,
    /// How long one contender runs in one round.
    pub span: Duration,
}

impl Effort {
    /// For work inside this process, which settles sooner than a server under load.
    pub fn short_span(self) -> Duration {
        self.span / 4
    }

    /// For rows whose rounds are long and differ little.
    pub fn few_rounds(self) -> usize {
        self.rounds.div_ceil(3)
    }
}

/// One contender's values of one quantity, a value for each round.
#[derive(Clone)]
pub struct Series {
    pub name: &'static str,
    pub values: Vec<f64>,
}

/// A name, and a turn that measures `N` quantities.
pub type Contender<'a, const N: usize> = (&'static str, Box<dyn FnMut() -> [f64; N] + 'a>);

/// Like [`alternate`], after one turn each that doesn't count.
pub fn alternate_warm<const N: usize>(
    rounds: usize,
    mut contenders: Vec<Contender<'_, N>>,
) -> [Vec<Series>; N] {
    for (_, turn) in &mut contenders {
        turn();
    }
    alternate(rounds, contenders)
}

/// Gives, for each quantity, a series for each contender. Each round starts with another contender.
pub fn alternate<const N: usize>(
    rounds: usize,
    mut contenders: Vec<Contender<'_, N>>,
) -> [Vec<Series>; N] {
    let empty: Vec<Series> =
        contenders.iter().map(|(name, _)| Series { name, values: Vec::new() }).collect();
    let mut quantities = std::array::from_fn(|_| empty.clone());
    for round in 0..rounds {
        for index in (0..empty.len()).map(|turn| (round + turn) % empty.len()) {
            for (series, value) in quantities.iter_mut().zip(contenders[index].1()) {
                series[index].values.push(value);
            }
        }
    }
    quantities
}
