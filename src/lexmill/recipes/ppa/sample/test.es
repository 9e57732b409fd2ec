El granjero cuenta sus ovejas cada mañana.
Mi café se ha enfriado otra vez.
El hotel no tiene habitaciones con vistas.
Un perro ruidoso despertó a toda la calle.
Están construyendo una estación cerca del río.
Las manzanas están maduras en otoño.
No encuentro mis gafas en ninguna parte.
La profesora olvidó su paraguas.
