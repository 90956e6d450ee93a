trait Shape {
    fn hit(&self, x: u64) -> u64;
}

#[repara::pipeline]
fn outer_item(shapes: Vec<Box<dyn Shape + Send>>, hits: &mut Vec<u64>) {
    #[stream]
    for shape in shapes {
        #[stream(flatten)]
        for x in 0..9 {
            #[farm]
            let hit = shape.hit(x);
            hits.push(hit);
        }
    }
}

#[repara::pipeline]
fn inner_item(shapes: &[Box<dyn Shape>], hits: &mut Vec<u64>) {
    #[stream]
    for x in 0..9 {
        #[stream(flatten)]
        for shape in shapes {
            #[farm]
            let hit = shape.hit(x);
            hits.push(hit);
        }
    }
}

#[repara::pipeline]
fn outer_variable(shapes: &[Box<dyn Shape>], hits: &mut Vec<u64>) {
    #[stream]
    for y in 0..9 {
        #[stream(flatten)]
        for x in 0..9 {
            #[farm]
            let hit = shapes.iter().map(|shape| shape.hit(x + y)).sum();
            hits.push(hit);
        }
    }
}

fn main() {}
