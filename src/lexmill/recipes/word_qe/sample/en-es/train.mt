el médico buys un coche .
el médico vende un libro .
el médico sees un barco .
el maestro ve un libro .
el maestro pinta una casa .
mi hermano sees un libro .
el maestro ve un barco .
el maestro ve una house .
mi hermano pinta un coche .
el médico ve un coche .
el médico compra un barco .
el panadero compra una casa .
el médico un coche .
mi hermano vende una casa .
el panadero paints un barco .
mi brother ve un libro .
mi hermano vende un boat .
el panadero un coche .
el médico pinta un barco .
el médico un coche .
el baker compra un coche .
mi hermano pinta un book .
el panadero compra un boat .
el baker vende un libro .
el médico ve un book .
el panadero compra un libro .
el médico sells un barco .
el maestro paints una casa .
el médico compra una house .
el médico vende un coche .
el panadero un coche .
el maestro una casa .
el teacher compra un coche .
mi hermano un libro .
el médico compra una house .
el panadero vende un book .
el maestro compra un libro .
mi hermano un coche .
el panadero pinta una casa .
mi hermano compra una house .
el médico buys un libro .
mi hermano paints un barco .
el médico sees un barco .
el maestro pinta un barco .
mi hermano un coche .
mi hermano ve una casa .
el médico un coche .
el teacher pinta un barco .
