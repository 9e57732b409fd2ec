El hervidor está hirviendo en la cocina.
Mi hermana repara bicicletas viejas.
El último ferri sale antes del atardecer.
Plantamos cebollas detrás de la escuela.
Ayer nadie contestó el teléfono.
La biblioteca cierra temprano en invierno.
Un gato gris duerme en el tejado caliente.
Por favor, trae un abrigo y calcetines secos.
El panadero lo vende todo antes del mediodía.
Este puente es más antiguo que la ciudad.
Perdí mis llaves en el mercado.
Los niños están pintando un barco verde.
La nieve ha bloqueado la carretera de montaña.
Su tío enseña música por las tardes.
La sopa necesita un poco más de sal.
Nuestros vecinos crían abejas en el jardín.
El museo compró un cuadro muy pequeño.
Él lee el periódico en el tren.
La doctora abrió la ventana.
Mañana caminaremos hasta el lago.
El viento rompió una rama grande.
Estos zapatos me quedan demasiado apretados.
Los trabajadores están esperando el autobús.
Ella escribió una carta larga a su padre.
