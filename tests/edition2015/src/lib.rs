//! Here `async`, `await` and `dyn` are no keywords, and a closure captures whole variables.

#![cfg(test)]

extern crate repara;

struct Squares {
    roots: Vec<u64>,
    squares: Vec<u64>,
}

impl Squares {
    #[repara::pipeline]
    fn fill(&mut self) -> Result<u64, String> {
        #[stream]
        for at in 0..self.roots.len() {
            #[farm(2)]
            let square = self.roots[at].checked_pow(2).ok_or("too large")?;
            self.squares.push(square);
        }
        let mut doubles = vec![0; self.squares.len()];
        #[map]
        for (at, square) in self.squares.iter().enumerate() {
            doubles[at] = square.saturating_mul(2);
        }
        Ok(doubles
            .iter()
            .map(
                #[farm(2)]
                |double| double + 1,
            )
            .sum())
    }
}

#[test]
fn a_stream_a_map_and_a_chain_compile_and_run() {
    let mut squares = Squares { roots: vec![1, 2, 3], squares: Vec::new() };
    assert_eq!((squares.fill(), squares.squares), (Ok(31), vec![1, 4, 9]));
}

#[repara::pipeline]
fn parities(count: u64) -> [u64; 2] {
    let mut sums = [0; 2];
    #[stream]
    for n in 0..count {
        #[farm(2)]
        {
            let square = n.pow(2);
            assert!(square >= n);
            sums[(square % 2) as usize] += square;
        }
    }
    sums
}

#[test]
fn a_whole_body_asserts_and_writes() {
    assert_eq!(parities(5), [20, 10]);
}
