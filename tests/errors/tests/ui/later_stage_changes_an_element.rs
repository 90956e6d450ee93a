struct Body(f64);

impl Body {
    fn kick(&mut self, force: f64) {
        self.0 += force;
    }
}

#[repara::pipeline]
fn by_a_method(mut bodies: Vec<Body>) {
    #[stream]
    for i in 0..bodies.len() {
        #[farm]
        let force: f64 = bodies.iter().map(|other| other.0 - bodies[i].0).sum();
        bodies[i].kick(force);
    }
}

#[repara::pipeline]
fn in_place(values: &mut [u64]) {
    #[stream]
    for i in 0..values.len() {
        let value = values[i];
        #[farm]
        let cube = value.pow(3);
        values[i] = cube;
    }
}

#[repara::pipeline]
fn output_grid(cells: &[u64], next: &mut [u64]) {
    #[map]
    for i in 0..cells.len() {
        let cell = &mut next[i];
        *cell = cells[i].pow(2);
    }
}

fn main() {}
