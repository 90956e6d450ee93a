use crate::library::window::Windows;
use crate::library::{self, Options};
use std::collections::HashMap;
use std::error::Error;
use std::io::BufRead;

#[library::pipeline]
fn keyed(mut input: &[u8], options: &Options) -> Result<Vec<u32>, Box<dyn Error>> {
    let (mut line, mut scratch, mut out) = (String::new(), Vec::new(), Vec::new());
    let (mut counts, mut windows, mut longest) = (HashMap::new(), Windows::count(2, 1), 0);
    #[stream(line, with = options)]
    'lines: loop {
        line.clear();
        if input.read_line(&mut line)? == 0 {
            break;
        }
        let _guard = String::new();
        #[farm(2, unordered, private(scratch))]
        #[reduce(longest: max)]
        let words: Vec<String> = {
            scratch.clear();
            scratch.extend(line.split_whitespace().map(str::to_owned));
            longest = longest.max(scratch.len());
            scratch.clone()
        };
        let size = words.len();
        #[stream(flatten)]
        for word in words {
            #[kernel(in(word), out(number))]
            let number: u32 = word.parse()?;
            #[farm(hash(number), state(counts))]
            let count = *counts.entry(number).and_modify(|count| *count += 1).or_insert(1);
            #[farm(on_the_fly(size), state(windows))]
            let Some(sum) = windows.push(size, number * count).map(|window| window.iter().sum::<u32>()) else {
                continue;
            };
            #[farm(2, ordered(size), route(|workers| 0..workers))]
            let sum = sum + 1;
            #[kernel(caller)]
            if sum > 100 {
                break 'lines;
            }
            out.push(sum);
        }
    }
    out.push(u32::try_from(longest)?);
    Ok(out)
}

#[library::pipeline]
fn scaled(values: &mut [u32], by: &[u32]) -> Option<u32> {
    let mut sum = 0;
    #[map]
    #[reduce(sum: +)]
    for (pair, by) in values.chunks_mut(2).zip(by) {
        pair[0] = pair[0].checked_mul(*by)?;
        sum += pair[0];
    }
    Some(sum)
}

const WEIGHTS: [u32; 2] = [1, 10];

#[library::pipeline]
fn on_a_cluster(numbers: &[u32], offset: u32) -> Result<Vec<u32>, Box<dyn Error>> {
    let (mut counts, mut windows, mut scratch) = (HashMap::new(), Windows::count(2, 1), Vec::new());
    let (mut out, mut total) = (Vec::new(), 0);
    #[stream]
    for (place, &number) in numbers.iter().enumerate() {
        #[farm(hash(number), state(counts), private(scratch), target(cluster))]
        #[reduce(total: +)]
        let count = {
            scratch.clear();
            scratch.push(offset + WEIGHTS[usize::from(u8::try_from(number % 2)?)]);
            total += scratch[0];
            *counts.entry(number).and_modify(|count| *count += 1).or_insert(1)
        };
        #[farm(on_the_fly(0), state(windows), target(cluster))]
        let Some(sum) = windows.push(0, count).map(|window| window.iter().sum::<u32>()) else {
            continue;
        };
        out.push(sum * u32::try_from(place)?);
    }
    out.push(total);
    Ok(out)
}

#[library::pipeline]
fn chained(words: &[&str], offset: u32) -> (Vec<u32>, Vec<usize>) {
    let mut lengths = Vec::new();
    words.iter().for_each(
        #[farm]
        |word| lengths.push(word.chars().count()),
    );
    #[stream(name = "chained")]
    let numbers = words
        .iter()
        .filter_map(
            #[farm]
            |word| Some(word.parse::<u32>().ok()? + 1),
        )
        .filter(|number| number % 2 == 0)
        .map(
            #[farm(2, hash(number))]
            move |number| number + offset,
        )
        .collect();
    (numbers, lengths)
}

macro_rules! farmed {
    ($name:ident, $workers:expr, |$item:ident| $work:expr) => {
        #[library::pipeline]
        fn $name(items: impl Iterator<Item = u32>) -> Vec<u32> {
            let mut out = Vec::new();
            #[stream(ahead(items))]
            for $item in items {
                #[farm($workers)]
                let result = 2 * $work;
                out.push(result);
                if result > 6 {
                    return out;
                }
            }
            out
        }
    };
}

farmed!(doubled, 1 + 1, |n| n + 1);

#[test]
fn the_loops_give_their_results() {
    assert_eq!(keyed(b"1 2 1\n5 500 7", &Options::new()).unwrap(), [4, 5, 8, 3]);
    assert_eq!([scaled(&mut [1, 2, 3], &[10, 100]), scaled(&mut [2], &[u32::MAX])], [Some(310), None]);
    assert_eq!(on_a_cluster(&[1, 1, 2], 100).unwrap(), [3, 6, 321]);
    assert_eq!(chained(&["1", "x", "22", "3"], 10), (vec![12, 14], vec![1, 1, 2, 1]));
    assert_eq!(doubled(0..), [2, 4, 6, 8]);
}
