el panadero vende una casa .
el panadero vende un barco .
mi hermano compra una casa .
mi hermano un coche .
el médico un libro .
el doctor ve un libro .
el maestro buys un libro .
el maestro paints un barco .
el médico compra una casa .
el panadero sees un barco .
el médico compra un boat .
el doctor compra un barco .
