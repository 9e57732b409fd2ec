<mediawiki>
<siteinfo><dbname>samplewiki</dbname><namespaces><namespace key="14">Category</namespace></namespaces></siteinfo>
<page><title>Mercury (planet)</title><ns>0</ns><id>1</id><revision><text>'''Mercury''' is the smallest planet and the nearest to the [[Sun]]. It has no moons, and it circles faster than [[Venus]] or the [[Earth]].</text></revision></page>
<page><title>Mercury (element)</title><ns>0</ns><id>2</id><revision><text>'''Mercury''' is a metal that is liquid at room temperature. It once filled the [[thermometer]], and miners used it to draw out [[gold]].</text></revision></page>
<page><title>Freddie Mercury</title><ns>0</ns><id>3</id><revision><text>'''Freddie Mercury''' was the lead singer of the rock band [[Queen (band)|Queen]]. He lived in [[London]]. [[Category:1946 births]]</text></revision></page>
<page><title>Queen (band)</title><ns>0</ns><id>4</id><revision><text>'''Queen''' is a rock band from [[London]]. Its singer was [[Freddie Mercury]], and [[Freddie Mercury|Mercury]] wrote many of its songs.</text></revision></page>
<page><title>Queen (chess)</title><ns>0</ns><id>5</id><revision><text>The '''queen''' is the strongest piece in [[chess]]. It moves along ranks, files and diagonals.</text></revision></page>
<page><title>Chess</title><ns>0</ns><id>6</id><revision><text>'''Chess''' is a board game for two players. Each starts with a king and a [[Queen (chess)|queen]]. It is played from [[London]] to [[Amman]].</text></revision></page>
<page><title>Sun</title><ns>0</ns><id>7</id><revision><text>The '''Sun''' is the star at the centre of our system. [[Mercury (planet)|Mercury]], [[Venus]] and the [[Earth]] are its inner planets.</text></revision></page>
<page><title>Venus</title><ns>0</ns><id>8</id><revision><text>'''Venus''' is the second planet from the [[Sun]]. Its thick clouds make it hotter than [[Mercury (planet)|Mercury]].</text></revision></page>
<page><title>Venus Williams</title><ns>0</ns><id>9</id><revision><text>'''Venus Williams''' is a [[tennis]] player from the [[USA|United States]], who has won five singles titles at Wimbledon in [[London]]. [[Category:Living people]]</text></revision></page>
<page><title>Tennis</title><ns>0</ns><id>10</id><revision><text>'''Tennis''' is a racket sport. Its great tournaments are held in cities such as [[Paris]] and [[London]], where [[Venus Williams|Venus]] often won.</text></revision></page>
<page><title>Earth</title><ns>0</ns><id>11</id><revision><text>The '''Earth''' is the third planet from the [[Sun]], after [[Mercury (planet)|Mercury]] and [[Venus]].</text></revision></page>
<page><title>Thermometer</title><ns>0</ns><id>12</id><revision><text>A '''thermometer''' measures temperature. Old ones hold a thread of [[Mercury (element)|mercury]] in a glass tube.</text></revision></page>
<page><title>Gold</title><ns>0</ns><id>13</id><revision><text>'''Gold''' is a soft yellow metal. It dissolves in [[Mercury (element)|mercury]].</text></revision></page>
<page><title>Paris</title><ns>0</ns><id>14</id><revision><text>'''Paris''' is the capital of [[France]]. It lies on the Seine, two and a half hours by train from [[London]].</text></revision></page>
<page><title>Paris, Texas</title><ns>0</ns><id>15</id><revision><text>'''Paris''' is a small city in the north-east of [[Texas]], in the [[United States]]. It is named after [[Paris]] in [[France]].</text></revision></page>
<page><title>Texas</title><ns>0</ns><id>16</id><revision><text>'''Texas''' is a large state in the south of the [[United States]]. Its towns include Dallas, Austin and [[Paris, Texas|Paris]].</text></revision></page>
<page><title>France</title><ns>0</ns><id>17</id><revision><text>'''France''' is a country in western Europe. Its government sits in [[Paris]].</text></revision></page>
<page><title>London</title><ns>0</ns><id>18</id><revision><text>'''London''' is the capital of the United Kingdom. Trains run from it under the sea to [[Paris]].</text></revision></page>
<page><title>United States</title><ns>0</ns><id>19</id><revision><text>The '''United States''' is a country in North America. [[Texas]] is one of its states, and [[basketball]] was invented there.</text></revision></page>
<page><title>Jordan</title><ns>0</ns><id>20</id><revision><text>'''Jordan''' is a kingdom in the Middle East. Its capital is [[Amman]].</text></revision></page>
<page><title>Amman</title><ns>0</ns><id>21</id><revision><text>'''Amman''' is the capital and the largest city of [[Jordan]].</text></revision></page>
<page><title>Michael Jordan</title><ns>0</ns><id>22</id><revision><text>'''Michael Jordan''' is a former [[basketball]] player from the [[USA|United States]], who won six titles with Chicago. [[Category:Living people]]</text></revision></page>
<page><title>Basketball</title><ns>0</ns><id>23</id><revision><text>'''Basketball''' is a team sport with a ball and two hoops. Its best known player is [[Michael Jordan|Jordan]].</text></revision></page>
<page><title>Java</title><ns>0</ns><id>24</id><revision><text>'''Java''' is the island of [[Indonesia]] on which most of its people live. It has many volcanoes, and grows [[coffee]].</text></revision></page>
<page><title>Java (programming language)</title><ns>0</ns><id>25</id><revision><text>'''Java''' is a programming language whose programs run on a virtual machine. Its types are stricter than those of [[Python (programming language)|Python]].</text></revision></page>
<page><title>Python (programming language)</title><ns>0</ns><id>26</id><revision><text>'''Python''' is a programming language that marks blocks by indentation. Its programs are shorter than those in [[Java (programming language)|Java]].</text></revision></page>
<page><title>Python (snake)</title><ns>0</ns><id>27</id><revision><text>A '''python''' is a large snake that kills by squeezing. Pythons live in Africa, Australia and [[Indonesia]], on [[Java]] too.</text></revision></page>
<page><title>Indonesia</title><ns>0</ns><id>28</id><revision><text>'''Indonesia''' is a country of islands in Asia, among them [[Java]]. Its forests are home to the [[Python (snake)|python]].</text></revision></page>
<page><title>Coffee</title><ns>0</ns><id>29</id><revision><text>'''Coffee''' is a drink made from roasted beans. Traders brought the plant to [[Java]], and the drink to [[Paris]] and [[London]].</text></revision></page>
<page><title>USA</title><ns>0</ns><id>90</id><redirect title="United States" /><revision><text>#REDIRECT [[United States]]</text></revision></page>
<page><title>Quicksilver</title><ns>0</ns><id>91</id><redirect title="Mercury (element)" /><revision><text>#REDIRECT [[Mercury (element)]]</text></revision></page>
</mediawiki>
