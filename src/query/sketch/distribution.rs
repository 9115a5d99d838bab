//! A mergeable summary of many numbers: the numbers themselves while they are few, then counts in buckets whose width
//! grows with their value.

/// Up to this many values are kept as they are.
const EXACT_VALUES: usize = 1_000;
/// Leaves a double's exponent and 6 bits of its fraction, so a bucket's middle is within 1/128 of its values.
const BUCKET_SHIFT: u32 = 46;
/// Magnitudes below about 1e-9 count as zero.
const SMALLEST: i64 = (1023 - 30) << (52 - BUCKET_SHIFT);

#[derive(Debug)]
pub enum Distribution {
    Exact(Vec<f64>),
    Bucketed(Buckets),
}

impl Default for Distribution {
    fn default() -> Self {
        Self::Exact(Vec::new())
    }
}

impl Distribution {
    /// Leaves out NaN and the infinities.
    #[inline(always)]
    pub fn add(&mut self, value: f64, count: u64) {
        match self {
            _ if !value.is_finite() => {}
            Self::Bucketed(buckets) => buckets.add(value, count),
            Self::Exact(values) if count == 1 && values.len() < EXACT_VALUES => values.push(value),
            Self::Exact(values) => *self = Self::Bucketed(Buckets::new(values, value, count)),
        }
    }

    /// Ascending values, each followed by its count.
    pub fn pairs(&self) -> Vec<f64> {
        match self {
            Self::Exact(values) => {
                let mut sorted = values.clone();
                sorted.sort_unstable_by(f64::total_cmp);
                sorted.into_iter().flat_map(|value| [value, 1.0]).collect()
            }
            Self::Bucketed(Buckets { first, counts, min, max }) => {
                let used = (*first..).zip(counts).filter(|(_, count)| **count > 0);
                used.flat_map(|(bucket, count)| [middle_of(bucket).clamp(*min, *max), *count as f64]).collect()
            }
        }
    }

    pub fn merge(&mut self, pairs: &[f64]) {
        pairs.as_chunks().0.iter().for_each(|[value, count]| self.add(*value, *count as u64));
    }

    pub fn bytes(&self) -> usize {
        let capacity = match self {
            Self::Exact(values) => values.capacity(),
            Self::Bucketed(buckets) => buckets.counts.capacity(),
        };
        size_of::<Self>() + capacity * size_of::<u64>()
    }
}

/// Interpolates between neighbours, as `percentile_cont` does. `None` without values.
pub fn quantile(pairs: &[f64], share: f64) -> Option<f64> {
    let pairs: &[[f64; 2]] = pairs.as_chunks().0;
    let rank = share * (pairs.iter().map(|[_, count]| count).sum::<f64>() - 1.0);
    let value_at = |rank: f64| {
        let mut seen = 0.0;
        pairs.iter().find_map(|[value, count]| {
            seen += count;
            (seen > rank).then_some(*value)
        })
    };
    let (below, above) = (value_at(rank.floor())?, value_at(rank.ceil())?);
    Some(below + (above - below) * rank.fract())
}

#[derive(Debug)]
pub struct Buckets {
    first: i64,
    counts: Vec<u64>,
    min: f64,
    max: f64,
}

impl Buckets {
    #[cold]
    fn new(earlier: &[f64], value: f64, count: u64) -> Self {
        let mut buckets = Self { first: bucket_of(value), counts: vec![count], min: value, max: value };
        earlier.iter().for_each(|earlier| buckets.add(*earlier, 1));
        buckets
    }

    #[inline(always)]
    fn add(&mut self, value: f64, count: u64) {
        if value < self.min || value > self.max {
            self.widen(value);
        }
        self.counts[(bucket_of(value) - self.first) as usize] += count;
    }

    #[cold]
    fn widen(&mut self, value: f64) {
        (self.min, self.max) = (self.min.min(value), self.max.max(value));
        let first = bucket_of(self.min);
        self.counts.splice(..0, std::iter::repeat_n(0, (self.first - first) as usize));
        self.counts.resize((bucket_of(self.max) - first + 1) as usize, 0);
        self.first = first;
    }
}

fn bucket_of(value: f64) -> i64 {
    let magnitude = ((value.abs().to_bits() >> BUCKET_SHIFT) as i64 - SMALLEST).max(0);
    if value < 0.0 { -magnitude } else { magnitude }
}

fn middle_of(bucket: i64) -> f64 {
    let start = ((bucket.abs() + SMALLEST) as u64) << BUCKET_SHIFT;
    f64::from_bits(start | 1 << (BUCKET_SHIFT - 1)) * bucket.signum() as f64
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn merged(values: &[f64], part_length: usize) -> Vec<f64> {
        let mut whole = Distribution::default();
        for chunk in values.chunks(part_length) {
            let mut part = Distribution::default();
            chunk.iter().for_each(|value| part.add(*value, 1));
            whole.merge(&part.pairs());
        }
        whole.pairs()
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(40))]

        #[test]
        fn a_quantile_is_exact_for_few_values_and_within_one_percent_for_many(
            exponents in prop::collection::vec(-5.0..8.0f64, 1..4_000),
            sign in prop::sample::select(vec![1.0, -1.0]),
            part_length in 1..3_000usize,
            share in 0.0..=1.0f64,
        ) {
            let mut values: Vec<f64> = exponents.iter().map(|e| if *e < -4.0 { 0.0 } else { sign * 10f64.powf(*e) }).collect();
            let found = quantile(&merged(&values, part_length), share).unwrap();

            values.sort_by(f64::total_cmp);
            let rank = share * (values.len() - 1) as f64;
            let (below, above) = (values[rank.floor() as usize], values[rank.ceil() as usize]);
            let truth = below + (above - below) * rank.fract();
            let tolerance = if values.len() <= EXACT_VALUES { 0.0 } else { 0.01 };
            prop_assert!((found - truth).abs() <= tolerance * truth.abs(), "{found} for {truth}");
            prop_assert!((values[0]..=values[values.len() - 1]).contains(&found));
        }
    }
}
