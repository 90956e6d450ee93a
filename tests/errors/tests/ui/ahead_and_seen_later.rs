macro_rules! stop_if {
    ($test:expr) => {
        if $test {
            break;
        }
    };
}

#[repara::pipeline]
fn exit_in_a_macro() -> u32 {
    let mut tried = 0;
    #[stream]
    for n in 0..99 {
        tried += 1;
        #[farm]
        stop_if!(n == 9);
    }
    tried
}

#[repara::pipeline]
fn through_a_macro() {
    let mut tried = 0;
    macro_rules! report {
        () => {
            println!("{tried}")
        };
    }
    #[stream]
    for n in 0..99 {
        tried += 1;
        #[farm]
        if n == 9 {
            break;
        }
    }
    report!();
}

struct Summary(u32);

impl Drop for Summary {
    fn drop(&mut self) {
        println!("{}", self.0);
    }
}

#[repara::pipeline]
fn through_a_drop() -> Option<()> {
    let mut summary = Summary(0);
    #[stream]
    for n in 0..99u32 {
        summary.0 += 1;
        #[farm]
        9u32.checked_sub(n)?;
    }
    Some(())
}

#[repara::pipeline]
fn through_collected_borrows(counts: &mut [u32]) {
    let mut due = Vec::new();
    counts.iter_mut().for_each(|count| due.push(count));
    #[stream]
    for count in due {
        *count += 1;
        #[farm]
        if *count == 9 {
            break;
        }
    }
}

#[repara::pipeline]
fn made_from_what_is_allowed(mut items: std::ops::Range<u32>) -> u32 {
    let mut tried = items.start;
    #[stream(ahead(items))]
    for n in items.by_ref() {
        tried += 1;
        #[farm]
        if n == 9 {
            break;
        }
    }
    tried
}

struct Session {
    summary: Summary,
}

#[repara::pipeline]
fn through_the_drop_of_a_field() -> Option<()> {
    let mut session = Session { summary: Summary(0) };
    #[stream]
    for n in 0..99u32 {
        session.summary.0 += 1;
        #[farm]
        9u32.checked_sub(n)?;
    }
    Some(())
}

#[repara::pipeline]
fn through_an_element(even: &mut Vec<usize>, odd: &mut Vec<usize>) -> Option<()> {
    let mut sinks = vec![even, odd];
    #[stream]
    for n in 0..99 {
        sinks[n % 2].push(n);
        #[farm]
        9usize.checked_sub(n)?;
    }
    Some(())
}

fn main() {}
