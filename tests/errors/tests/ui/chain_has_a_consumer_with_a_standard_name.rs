struct First(Option<u64>);

impl First {
    fn extend(&mut self, mut values: impl Iterator<Item = u64>) {
        self.0 = values.next();
    }
}

impl FromIterator<u64> for First {
    fn from_iter<I: IntoIterator<Item = u64>>(values: I) -> Self {
        Self(values.into_iter().next())
    }
}

fn count(values: impl Iterator<Item = u64>) -> usize {
    values.take(1).count()
}

#[repara::pipeline]
fn by_a_method(first: &mut First, items: &mut impl Iterator<Item = u64>) {
    first.extend(items.map(#[farm] |n| n + 1));
}

#[repara::pipeline]
fn by_a_function(items: &mut impl Iterator<Item = u64>) -> usize {
    count(items.map(#[farm] |n| n + 1))
}

#[repara::pipeline]
fn by_a_type(items: &mut impl Iterator<Item = u64>) -> First {
    type String = First;
    items.map(#[farm] |n| n + 1).collect::<String>()
}

fn main() {}
